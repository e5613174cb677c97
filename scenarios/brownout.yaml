# A small fleet loses two replicas at each lunch peak. How many re-freshes can it still serve?
name: brownout
days: 3
fleet: {gpus: 4}
incidents:
  - {start_hour: 11, hours: 2, daily: true, gpus_lost: 2}
arms:
  device:  {cloud: swan, policy: device}
  paced:   {cloud: swan, policy: paced, epsilon: 0.5}
  random:  {cloud: swan, policy: random, epsilon: 0.5}
  refresh: {cloud: swan, policy: refresh}
