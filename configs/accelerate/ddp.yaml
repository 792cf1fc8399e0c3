# A whole copy of the model on each GPU. Override the counts with --num_processes and --num_machines.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: "no"  # each stage's `precision` decides, and chooses bf16 where the GPU has it
num_machines: 1
num_processes: 8
