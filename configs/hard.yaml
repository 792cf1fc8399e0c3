# The `hard` suite as a test set alone, with 1,000 items or more for each of T1 to T6. Frozen.
format_version: 1
seed: 1000
data:
  suite: hard
  scenarios: 1200
  shares: {align: 0, sft: 0, rl: 0, validation: 0, test: 1}
