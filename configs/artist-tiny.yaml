# ARTIST from scratch, on 8 nodes and 4,096 steps, with no download.
format_version: 1
method: artist
data:
  suite: long
  scenarios: 6000
  shares: {align: 0, sft: 0.83, rl: 0.07, validation: 0.02, test: 0.08}
  train_questions: {rare_event: 1, distant: 1, upstream: 4, freq_shape: 1, seq_comb: 1}
  splits: {rl: {traces: false}}
model: {layers: 4, width: 160, heads: 5, kv_heads: 5, mlp_width: 256, vocabulary: 600, token_shift: 10}
selection: {longest_segment: 30}
artist_sft: &supervised
  steps: 4000
  optimizer: muon
  learning_rate: 0.002
  schedule: trapezoid
  warmup: 0.01
  batch_size: 32
  questions_per_observation: 10
  compile: false
  log_every: 50
artist_rl:
  steps: 120
  batch_size: 12
  learning_rate: 0.0001
  max_new_tokens: 80
  compile: false
read_everything:
  <<: *supervised
  steps: 720  # about as long as the two stages take together
  batch_size: 6
  validation_items: 32
eval:
  max_new_tokens: 80
  control_items: 100
  controls: [no_graph, swapped_series]
