# The whole method from scratch, in about 30 minutes on two cores, with no download.
format_version: 1
data:
  suite: basic
  scenarios: 11000
  shares: {align: 0.2, sft: 0.66, rl: 0.08, validation: 0.02, test: 0.04}
  align_forms: [window_summary, lag_summary, series_summary]
  align_pairs: 8
  train_questions: {source: 1, entity: 4, influence: 2, lag: 1, path: 1, forecast: 1,
                    cut_edge: 1, remove_source: 1, direction: 1, direction_lag: 1}
  splits:
    rl:  # harder scenarios than SFT sees, with answers but no traces
      suite: {extends: basic, nodes: [8, 10], steps: [130, 200], messy: 1}
      blend: [{suite: basic, fraction: 0.25}]  # against forgetting
      traces: false
model: {layers: 4, width: 160, heads: 5, kv_heads: 5, mlp_width: 256, vocabulary: 1024, token_shift: 10}
align:
  steps: 300
  optimizer: muon
  learning_rate: 0.002
  schedule: constant
  warmup: 0.1
  batch_size: 16
  log_every: 50
sft:
  steps: 3200
  optimizer: muon
  learning_rate: 0.002
  schedule: trapezoid
  warmup: 0.01
  batch_size: 20
  questions_per_observation: 12
  align_replay: 0.5
  log_every: 50
sgrpo:
  steps: 200
  learning_rate: 0.00008
  kl: 0
  balance_tasks: true
  schedule: trapezoid
  max_new_tokens: 200
  log_every: 10
eval:
  items: 400
  control_items: 100
  max_new_tokens: 200
