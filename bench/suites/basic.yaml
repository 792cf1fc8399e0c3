# Frozen: scores on a suite stay comparable only while it does not change.
format_version: 1
domains: [air_quality, data_network, epidemics, fisheries, groundwater, heating,
          power, rivers, sewers, supply_chain, traffic, water_supply]
nodes: [3, 4, 5, 6]
steps: [48, 128]
messy: 0
unseen_wordings: false
