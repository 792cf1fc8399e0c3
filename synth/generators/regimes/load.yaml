# One broad daily cycle, weaker at weekends, with events of either sign.
step: 1 hour
topologies: [random, confluence]
shape: pulse
rise_fraction: 0.5
contrast: 0.25
profile:
  period: 24
  peaks: [{center: 14, width: 5, height: 1.1}]
  weekend_scale: 0.7
