# Every step at the smallest size, in under a minute. It checks an install; the model learns nothing of use.
format_version: 1
data: {suite: basic, scenarios: 40, align_pairs: 20}
model: {layers: 2, width: 32, heads: 2, kv_heads: 1, mlp_width: 64, vocabulary: 600}
align: {steps: 8, batch_size: 16, optimizer: muon, learning_rate: 0.01, log_every: 2}
sft: {steps: 60, batch_size: 8, optimizer: muon, learning_rate: 0.01, log_every: 5}
sgrpo: {steps: 2, batch_size: 4, group_size: 4, learning_rate: 0.0001, max_new_tokens: 64}
eval: {items: 16, control_items: 8, max_new_tokens: 48}
artist_sft: {steps: 60, batch_size: 8, optimizer: muon, learning_rate: 0.01, log_every: 5}
artist_rl: {steps: 2, batch_size: 2, group_size: 2, samples: 2, learning_rate: 0.0001, max_new_tokens: 64}
