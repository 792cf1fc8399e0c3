format_version: 1
name: rivers
words:
  system: a river network
  surge: cloudbursts
  drop: dam closures
  roots: {cycle: Glacier stream, rise: Thawing catchment, fall: Drying creek, swell: Snowmelt brook}
  fed: {cycle: Hydropeaking reach, rise: Filling channel, fall: Receding reach, swell: Floodplain gauge}
unit: m3/s
level: [2, 900]
clocks: [{step: 1 hour, period: 24}, {step: 30 minutes, period: 48}]
topologies: [confluence, confluence, tree, chain, random]
coupling: additive
diffusion: proportional
shapes: [pulse, recession]
response: [0.9, 1.3]
dynamics:
  regime: runoff
  words:
    quantity: discharge
    site: gauge
    link: drains into
    common_cause: a basin-wide storm
    rise: a cloudburst
    fall: a dam closure
    summary: rain sends floods downstream
    edge: channel
    delay: the travel time of the flood crest
    high_event: flood wave
    low_event: low-flow spell
    roles:
      relay: {name: Open reach, description: a gauge on a natural channel}
      storage: {name: Reservoir outlet, description: a gauge below a large lake}
      cycler: {name: Hydropower tailrace, description: a gauge below a peaking plant}
      bottleneck: {name: Floodplain station, description: a gauge beside low meadows}
