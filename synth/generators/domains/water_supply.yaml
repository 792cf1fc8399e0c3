format_version: 1
name: water_supply
words:
  system: a water supply network
  surge: hydrant tests
  drop: pump failures
  roots: {cycle: Timed pump, rise: New borehole, fall: Draining tower, swell: Standby well}
  fed: {cycle: Housing zone, rise: Growing district, fall: Throttled main, swell: Irrigation branch}
unit: L/s
level: [5, 400]
clocks: [{step: 1 hour, period: 24}, {step: 45 minutes, period: 32}]
topologies: [tree, tree, cycle, chain, random]
coupling: diffusive
response: [1.1, 1.7]
noise: [0.002, 0.006]
dynamics:
  regime: rush_hour
  contrast: 0.5
  words:
    quantity: water demand
    site: meter
    link: draws on
    common_cause: a heat wave
    rise: a pipe burst
    fall: a valve closure
    summary: households draw water before and after work
    edge: pipeline
    delay: the time that the pumps need to adjust pressure
    high_event: heavy drawdown
    low_event: shortfall
    roles:
      relay: {name: Trunk main, description: a wide distribution pipe}
      storage: {name: Service reservoir, description: a hilltop water tower}
      cycler: {name: Booster station, description: a pump on a timer}
      bottleneck: {name: Throttled branch, description: 'an old, narrow main'}
