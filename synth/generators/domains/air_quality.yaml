format_version: 1
name: air_quality
words:
  system: an air quality network
  surge: wildfires
  drop: rain showers
  roots: {cycle: Motorway site, rise: Expanding smelter, fall: Closing colliery, swell: Harvest field}
  fed: {cycle: Street canyon, rise: Smog basin, fall: Clearing valley, swell: Downwind village}
unit: ug/m3
level: [8, 150]
clocks: [{step: 1 hour, period: 24}]
topologies: [chain, tree, random, confluence]
coupling: diffusive
diffusion: proportional
shapes: [pulse, recession]
reversal: 0.1
dynamics:
  regime: load
  contrast: 0.5
  rise_fraction: 0.65
  words:
    quantity: particulate concentration
    site: monitor
    link: lies upwind of
    common_cause: a temperature inversion
    rise: a wildfire
    fall: a rain shower
    summary: smoke drifts over the daily haze
    edge: wind corridor
    delay: the time that airborne particles need to blow across
    high_event: smoke plume
    low_event: pocket of washed air
    roles:
      relay: {name: Open plain, description: a mast in steady wind}
      storage: {name: Sheltered valley, description: a basin with stagnant air}
      cycler: {name: Kiln fence, description: a monitor beside a brickworks}
      bottleneck: {name: Low-cost sensor, description: an optical counter of narrow range}
