# Most users are on slow, unreliable networks. Is a re-fresh still worth its latency?
name: weak-network
days: 3
network:
  classes:
    wifi:     {share: 0.15, latency_ms: 40, mbps: 10, loss: 0.005}
    cellular: {share: 0.45, latency_ms: 150, mbps: 2, loss: 0.02, offline: 0.02}
    weak:     {share: 0.40, latency_ms: 350, mbps: 0.5, loss: 0.08, offline: 0.08}
arms:
  cloud:   {cloud: swan, policy: cloud}
  device:  {cloud: swan, policy: device}
  paced:   {cloud: swan, policy: paced, epsilon: 0.1}
  refresh: {cloud: swan, policy: refresh}
