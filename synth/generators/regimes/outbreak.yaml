# Weekly Poisson counts, with waves on top of a yearly season.
step: 1 week
topologies: [random, confluence]
shape: pulse
rise_fraction: 0.7
contrast: 0.9
counts: true
profile:
  period: 52
  peaks: [{center: 26, width: 10, height: 1.3}]
