# Frozen: scores on a suite stay comparable only while it does not change.
extends: basic
nodes: [6, 7, 8, 9, 10]
steps: [120, 200]
messy: 0.3333
difficulty:
  snr: [1, 4.5]
  overlap: [0, 0.8]
  width: [4, 11]
  confounding: [1.5, 3.5]
  hops: [1, 4]
  visibility: 0
