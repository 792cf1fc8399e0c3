format_version: 1
name: groundwater
words:
  system: an aquifer
  surge: chemical spills
  drop: freshwater flushes
  roots: {cycle: Tidal inlet, rise: Leaking landfill, fall: Capped mine, swell: Fertilised field}
  fed: {cycle: Coastal well, rise: Fouling spring, fall: Treated borehole, swell: Plume monitor}
unit: mg/L
level: [0.001, 0.5]
clocks: [{step: 30 minutes, period: 25}, {step: 1 week, period: 52}]
topologies: [chain, confluence, random, tree]
coupling: diffusive
diffusion: proportional
shapes: [recession, pulse]
response: [0.9, 1.2]
dynamics:
  regime: runoff
  step: 1 day
  contrast: 0.7
  words:
    quantity: nitrate concentration
    site: well
    link: seeps towards
    common_cause: a regional recharge pulse
    rise: a fertiliser spill
    fall: a freshwater flush
    summary: pollutant plumes drift between wells
    edge: flow path
    delay: the time that solutes need to percolate through the rock
    high_event: contaminant slug
    low_event: dilution
    roles:
      relay: {name: Gravel borehole, description: a well in coarse sediment}
      storage: {name: Clay piezometer, description: a well in tight silt}
      cycler: {name: Irrigation well, description: a well on a farm rota}
      bottleneck: {name: Treated spring, description: a well behind a reactive barrier}
