format_version: 1
name: traffic
words:
  system: a road network
  surge: stadium crowds
  drop: road closures
  roots: {cycle: Commuter suburb, rise: New estate, fall: Emptying mall, swell: Festival ground}
  fed: {cycle: Ring junction, rise: Busy bypass, fall: Old high street, swell: Detour road}
unit: vehicles/h
level: [200, 3000]
clocks: [{step: 1 hour, period: 24}, {step: 30 minutes, period: 48}]
topologies: [cycle, random, chain, confluence, tree]
coupling: diffusive
diffusion: sqrt
reversal: 0.3
dynamics:
  regime: rush_hour
  unit: vehicles/km
  words:
    quantity: traffic density
    site: detector
    link: backs up into
    common_cause: a spell of bad weather
    rise: a collision
    fall: a diversion
    summary: commuter jams spread against the flow
    edge: road segment
    delay: the time that a queue needs to spill back
    high_event: tailback
    low_event: easing of congestion
    roles:
      relay: {name: Motorway section, description: a stretch of open carriageway}
      storage: {name: Park and ride, description: a large suburban car park}
      cycler: {name: Ferry approach, description: a road that serves a timetabled crossing}
      bottleneck: {name: Tunnel portal, description: a single-lane bore}
