# Storm-driven flow: no daily cycle, and events that rise fast and recede slowly.
step: 1 hour
topologies: [confluence]
shape: hydrograph
rise_fraction: 0.8
contrast: 0.9
