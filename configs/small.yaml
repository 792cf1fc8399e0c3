# T1 to T6 on `standard` and `hard`, with field scenarios for measured networks. It is sized for a GPU, and has been run
# for a few steps only. The bundled weights are not from this recipe: see streasoner/weights/README.md.
format_version: 1
data:
  suite: standard
  scenarios: 110000
  shares: {align: 0.07, sft: 0.85, rl: 0.075, validation: 0.0025, test: 0.0025}
  align_forms: [window_summary, lag_summary, series_summary]
  align_pairs: 8
  train_questions: {source: 4, entity: 2, influence: 3, lag: 1, path: 3, forecast: 2,
                    cut_edge: 2, remove_source: 2, direction: 3, direction_lag: 1}
  blend:
    - {suite: hard, fraction: 0.3}
    - {suite: {extends: hard, difficulty: {snr: [3, 15], confounding: [0.5, 2.5]}}, fraction: 0.12}
    - {suite: field, fraction: 0.1, train_questions: {forecast: 12, direction: 8}}
  splits:
    rl: {unsolved_only: true}
model:
  layers: 6
  width: 192
  heads: 6
  kv_heads: 6
  mlp_width: 448
  vocabulary: 1600
  token_shift: 11
  encoder: {context: 8, width: 320}
align:
  steps: 400
  optimizer: muon
  learning_rate: 0.003
  schedule: constant
  warmup: 0.1
  batch_size: 96
  tokens_per_pass: 65536
  log_every: 50
sft:
  steps: 5000
  optimizer: muon
  learning_rate: 0.003
  schedule: trapezoid
  warmup: 0.005
  batch_size: 256
  questions_per_observation: 12
  tokens_per_pass: 65536
  align_replay: 0.2
  renumber: 0.3
  garble: 0.1
  log_every: 50
sgrpo:
  steps: 100
  batch_size: 64
  balance_tasks: true
  learning_rate: 0.00005
  kl: 0
  schedule: trapezoid
  max_new_tokens: 256
  tokens_per_pass: 65536
eval:
  max_new_tokens: 320
  forecast_samples: 15
