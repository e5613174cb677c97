# Calibrated from a log, of which this file holds only totals.
# The learned folder holds its users and items, and is as private as the log.
# The log cannot tell:
#   how retrieval answers a session's clicks, and which candidates were never shown
#   dwell, loyalty, and patience with slow pages
#   networks, phones and GPU service times
#   position bias and the size of a page
name: traffic
start_date: '2027-03-06'
arms:
  logged: {cloud: logged, label: Today}
  swan: {cloud: swan}
replicates: 5
fleet:
  gpus: 1
seed: 7
days: 2
users:
  count: 5000
  daily_active: 58
  sessions_per_day: 3.848
  activity_spread: 0.01
  hourly_traffic: [4.933, 3.867, 4.733, 4.467, 3.733, 4.333, 4.6, 4.2, 4.733, 4.067, 4.2, 4.0, 4.4, 4.4, 4.133, 3.267, 4.533, 4.067, 4.933, 3.6, 3.067, 3.2, 3.8, 4.733]
learned:
  folder: traffic.learned
  digest: d15f99e13cca4758863e92e7
serving:
  page_size: 6
  cache_pages: 4
behaviour:
  order_rate: 0.0
  appeal: 0.7607
  taste: 0.2474
  scene_taste: 0.0616
  intent: 0.5623
  intent_shift: 0.0997
  fatigue: 0.1315
  position_decay: 0.0
  leave_after_click: 0.9994
  leave_after_no_click: 0.9984
training:
  warmup_days: 7
  warmup_users: 6187
  randomized_days: 1
scenes:
  evergreen: 0
  per_day: 0
  pool_size: 30
  calendar:
    - {name: home, start_day: -10000.0, end_day: 10000.0, traffic: 1.024, bias: -0.001, ctr: 0.2441}  # 4,608 impressions
    - {name: lunch, start_day: -10000.0, end_day: 10000.0, traffic: 0.976, bias: -0.024, ctr: 0.2384}  # 4,392 impressions
