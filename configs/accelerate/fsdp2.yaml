# Weights, gradients and optimizer state sharded across the GPUs. Override the counts with --num_processes and --num_machines.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
mixed_precision: "no"  # each stage's `precision` decides, and chooses bf16 where the GPU has it
num_machines: 1
num_processes: 8
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT
  fsdp_cpu_ram_efficient_loading: false  # streasoner itself loads a fully trained model on rank 0 only
  fsdp_activation_checkpointing: false  # each stage has its own setting
