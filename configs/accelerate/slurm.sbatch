#!/bin/bash
# Full fine-tuning on two machines of eight GPUs:
#   sbatch configs/accelerate/slurm.sbatch run --config paper --out /shared/runs/paper
# The output directory must be on a file system that every machine sees. A requeued job resumes from its checkpoint.
#SBATCH --job-name=streasoner
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --mem=256G
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail

main_host=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# Each machine expands its own SLURM_NODEID.
srun --kill-on-bad-exit bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' launch \
  --config_file configs/accelerate/fsdp2.yaml \
  --num_machines "$SLURM_JOB_NUM_NODES" \
  --num_processes $((SLURM_JOB_NUM_NODES * SLURM_GPUS_ON_NODE)) \
  --main_process_ip "$main_host" \
  --main_process_port 29500 \
  -m streasoner "$@"
