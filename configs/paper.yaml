# Qwen3-8B with the published settings, every weight trained. It needs several GPUs: see docs/paper.md.
format_version: 1
data:
  suite: {extends: hard, difficulty: {snr: [3, 15]}}  # less noise than the test suite, for cleaner traces
  trace_style: prose
  scenarios: 1064
  train_questions: {lost_event: 0, kept_event: 0, driver: 0}  # the paper has T1 to T4
  blend:  # for the Align questions about SDE parameters, which the sensors of `hard` do not show
    - {suite: standard, fraction: 0.3, train_questions: {cut_edge: 0, remove_source: 0, direction: 0, direction_lag: 0}}
model:
  backbone: Qwen/Qwen3-8B
  prompt_style: published
  encoder: {layout: published}
align: &supervised
  steps: 1000
  batch_size: 512
  learning_rate: 1.0e-5
  schedule: cosine
  warmup: 0.02
  max_tokens: 10000
  tokens_per_pass: 16384
  save_every: 1800
sft:
  <<: *supervised
  steps: 400
  balance_tasks: true
sgrpo:
  epochs: 1
  batch_size: 128
  group_size: 8
  learning_rate: 1.0e-7
  schedule: constant
  warmup: 0.2
  kl: 0.01
  weight_decay: 0.01
  temperature: 1
  max_new_tokens: 2048
  max_tokens: 12048
  format_weight: 0.5
  forecast_reward: paper
  bonus: paper
  alpha: 0.1
  beta: 0.8
  tokens_per_pass: 16384
  save_every: 1800
eval:
  temperature: 0.5
  top_p: 0.95
  max_new_tokens: 6500
