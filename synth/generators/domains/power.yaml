format_version: 1
name: power
words:
  system: a power grid
  surge: demand spikes
  drop: generator trips
  roots: {cycle: Solar farm, rise: Ramping turbine, fall: Cooling plant, swell: Peaker unit}
  fed: {cycle: City substation, rise: Charging depot, fall: Unloading feeder, swell: Relief transformer}
unit: kW
level: [5000, 1000000]
clocks: [{step: 1 hour, period: 24}, {step: 30 minutes, period: 48}]
topologies: [tree, cycle, random, chain]
coupling: diffusive
response: [1.2, 1.8]
noise: [0.002, 0.006]
reversal: 0.15
dynamics:
  regime: load
  words:
    quantity: load
    site: substation
    link: shifts load to
    common_cause: a cold snap
    rise: a demand spike
    fall: a feeder trip
    summary: consumption follows the working day
    edge: power line
    delay: the time that dispatchers need to reroute electricity
    high_event: overload
    low_event: load sag
    roles:
      relay: {name: Switching yard, description: a plain transmission bus}
      storage: {name: Battery site, description: a bus with grid storage}
      cycler: {name: Arc furnace, description: a steelworks that melts in batches}
      bottleneck: {name: Constrained feeder, description: a line with a low thermal rating}
