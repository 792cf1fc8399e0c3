format_version: 1
name: sewers
words:
  system: a sewer network
  surge: storm inflows
  drop: blockages
  roots: {cycle: Household drain, rise: Infiltrated pipe, fall: Relined culvert, swell: Brewery outfall}
  fed: {cycle: Town collector, rise: Surcharging trunk, fall: Diverted interceptor, swell: Storage tunnel}
unit: m3/s
level: [0.005, 3]
clocks: [{step: 1 hour, period: 24}, {step: 30 minutes, period: 48}]
topologies: [confluence, confluence, chain, random]
coupling: additive
diffusion: proportional
shapes: [recession, pulse]
dynamics:
  regime: runoff
  step: 30 minutes
  words:
    quantity: flow
    site: manhole
    link: discharges into
    common_cause: a citywide downpour
    rise: a storm inflow
    fall: a blockage
    summary: wet weather surges through the pipes
    edge: culvert
    delay: the transit time of the wastewater
    high_event: surcharge
    low_event: dry spell
    roles:
      relay: {name: Gravity main, description: a plain concrete pipe}
      storage: {name: Retention tank, description: an underground basin}
      cycler: {name: Lift station, description: a wet well with a float switch}
      bottleneck: {name: Overflow chamber, description: a manhole with a relief weir}
