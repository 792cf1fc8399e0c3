# Qwen3-8B with LoRA, sized for one GPU. These batches and learning rates are common choices for LoRA, not tuned ones.
extends: paper
model:
  lora: {rank: 16, alpha: 32}
align: &supervised
  batch_size: 64
  learning_rate: 1.0e-4
  tokens_per_pass: 8192
  save_every: 600
sft: *supervised
sgrpo:
  batch_size: 16
  learning_rate: 1.0e-6
  tokens_per_pass: 8192
  save_every: 600
