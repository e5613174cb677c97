# Named, short-lived campaigns, based on Fig. 1 of the SwAN paper. Each new one is a cold start.
name: holidays
start_date: 2027-02-01
days: 15
users: {count: 5000}
scenes:
  per_day: 3
  calendar:
    - {name: Winter hotpot,        start_day: -20, end_day: 6,    traffic: 3}
    - {name: New Year's Day feast, start_day: -24, end_day: -21,  traffic: 8}
    - {name: Afternoon tea week,   start_day: -14, end_day: -7,   traffic: 2}
    - {name: Date night,           start_day: -10, end_day: -8,   traffic: 3}
    - {name: Reunion dinner,       start_day: 2,   end_day: 5,    traffic: 10, like: New Year's Day feast}
    - {name: Spring Festival,      start_day: 5,   end_day: 12,   traffic: 8}
    - {name: Back to work lunch,   start_day: 11,  end_day: 15,   traffic: 3}
    - {name: Spring desserts,      start_day: 9,   end_day: 15,   traffic: 2, like: Afternoon tea week}
    - {name: Valentine's dinner,   start_day: 13,  end_day: 14,   traffic: 12, like: Date night}
arms:
  default: {cloud: default, label: Best sellers}
  ple:     {cloud: ple,     label: PLE}
  swan:    {cloud: swan,    label: SwAN}
