# Frozen: scores on a suite stay comparable only while it does not change.
extends: basic
nodes: [3, 5, 10]
steps: [48, 360]
messy: 0.3333
