format_version: 1
name: heating
words:
  system: a district heating network
  surge: boiler boosts
  drop: valve faults
  roots: {cycle: Solar collector, rise: Warming boiler, fall: Spent store, swell: Backup burner}
  fed: {cycle: Office block, rise: Preheating hall, fall: Setback estate, swell: Event arena}
unit: MW
level: [0.5, 80]
clocks: [{step: 1 hour, period: 24}, {step: 40 minutes, period: 36}]
topologies: [tree, chain, cycle, random]
coupling: diffusive
noise: [0.002, 0.005]
response: [0.9, 1.2]
shapes: [recession, pulse]
dynamics:
  regime: load
  contrast: 0.3
  words:
    quantity: heat output
    site: heat exchanger
    link: supplies
    common_cause: a cold front
    rise: a boiler boost
    fall: a valve fault
    summary: buildings call for warmth each day
    edge: supply pipe
    delay: the circulation time of the hot water
    high_event: warm slug
    low_event: cooling
    roles:
      relay: {name: Pipe junction, description: an insulated branch point}
      storage: {name: Thermal store, description: a large hot-water tank}
      cycler: {name: Thermostat block, description: a building with on-off control}
      bottleneck: {name: Undersized plant, description: 'an old, small exchanger'}
