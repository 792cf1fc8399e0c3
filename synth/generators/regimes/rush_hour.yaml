# A morning and an evening peak, weaker at weekends. Jams build up quickly and clear slowly.
step: 1 hour
topologies: [random, confluence]
shape: recession
rise_fraction: 0.65
contrast: 0.6
profile:
  period: 24
  peaks: [{center: 8, width: 1.8, height: 0.7}, {center: 17.5, width: 2.4, height: 0.8}]
  weekend_scale: 0.5
