# A small model of forecasts and direction questions alone, trained from scratch on field scenarios.
format_version: 1
data:
  suite: field
  scenarios: 5000
  shares: {align: 0, sft: 0.92, rl: 0, validation: 0.04, test: 0.04}
  train_questions: {forecast: 14, direction: 18}
model:
  layers: 2
  width: 128
  heads: 4
  kv_heads: 4
  mlp_width: 256
  vocabulary: 600
  encoder: {patch_size: 48, context: 0, width: 128}
align: {steps: 0}
sft:
  optimizer: muon
  learning_rate: 0.002
  schedule: trapezoid
  batch_size: 32
  tokens_per_pass: 8192
  compile: false
  log_every: 50
sgrpo: {steps: 0}
eval:
  max_new_tokens: 80
