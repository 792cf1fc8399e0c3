format_version: 1
name: epidemics
words:
  system: a network of towns
  surge: mass gatherings
  drop: lockdowns
  roots: {cycle: Seasonal hotspot, rise: Emerging focus, fall: Vaccinated port, swell: Outbreak town}
  fed: {cycle: School district, rise: Exposed county, fall: Recovering borough, swell: Commuter belt}
unit: cases
level: [80, 5000]
clocks: [{step: 2 weeks, period: 26}, {step: 1 week, period: 52}]
topologies: [random, tree, cycle, chain]
coupling: additive
diffusion: sqrt
saturating: true
noise: [0.004, 0.009]
response: [0.9, 1.2]
dynamics:
  regime: outbreak
  words:
    quantity: case count
    site: town
    link: passes infections to
    common_cause: a national holiday
    rise: a mass gathering
    fall: a lockdown
    summary: waves of infection travel each season
    edge: travel route
    delay: the incubation period of imported cases
    high_event: outbreak
    low_event: lull in transmission
    roles:
      relay: {name: Commuter town, description: a well-connected borough}
      storage: {name: Rural district, description: a county of scattered farms}
      cycler: {name: Garrison town, description: a base with regular intakes}
      bottleneck: {name: Understaffed county, description: a district with one small laboratory}
