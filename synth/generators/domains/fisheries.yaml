format_version: 1
name: fisheries
words:
  system: a chain of fish habitats
  surge: spawning runs
  drop: trawling raids
  roots: {cycle: Lunar lagoon, rise: Restocked hatchery, fall: Overfished bank, swell: Summer nursery}
  fed: {cycle: Feeding reef, rise: Recovering pool, fall: Silting channel, swell: Migration corridor}
unit: fish/ha
level: [20, 2000]
clocks: [{step: 1 day, period: 29.5}]
topologies: [cycle, chain, random, confluence]
coupling: diffusive
diffusion: sqrt
saturating: true
reversal: 0.15
dynamics:
  regime: outbreak
  unit: fish
  contrast: 0.8
  words:
    quantity: catch
    site: habitat
    link: sends fish to
    common_cause: a warm current
    rise: a spawning run
    fall: a trawling raid
    summary: shoals migrate through the year
    edge: passage
    delay: the time that a shoal needs to swim across
    high_event: influx of fish
    low_event: depletion
    roles:
      relay: {name: Open channel, description: a migration corridor}
      storage: {name: Deep lagoon, description: a sheltered nursery}
      cycler: {name: Hatchery reach, description: a site that is stocked in batches}
      bottleneck: {name: Quota ground, description: a bank with a landing limit}
