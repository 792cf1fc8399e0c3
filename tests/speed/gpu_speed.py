"""S-GRPO and SFT steps of `paper-lora` on one GPU, against stock TRL, with random weights built on the device.

    python -m tests.speed.gpu_speed                # Qwen3-8B and Qwen3-0.6B, in at most 5 minutes
    python -m tests.speed.gpu_speed --shapes toy   # a rehearsal on any machine

Each part is printed and added to the output file as it ends. A part that fails or times out does not stop the others.
"""

import argparse
import json
import multiprocessing
import os
import time
import traceback
from pathlib import Path
from typing import NamedTuple

MAX_PART_SECONDS = 130


class Workload(NamedTuple):
    width: int
    mlp_width: int
    layers: int
    heads: int
    peer_micro_batch_size: int
    peer_checkpoints_activations: bool
    kv_heads: int = 8
    head_dim: int = 128
    vocabulary: int = 151936
    prompt_tokens: int = 1000
    new_tokens: int = 256
    sgrpo_batch_size: int = 16
    sft_batch_size: int = 32


WORKLOADS = {
    "8B": Workload(4096, 12288, 36, 32, peer_micro_batch_size=16, peer_checkpoints_activations=True),
    "0.6B": Workload(1024, 3072, 28, 16, peer_micro_batch_size=8, peer_checkpoints_activations=False),
    "toy": Workload(64, 96, 2, 4, 4, True, 2, 16, 4096, 300, 8, sgrpo_batch_size=2, sft_batch_size=4),
}
PARTS = ("sgrpo", "sft", "sft-stock", "sgrpo-stock")


def time_part(shape, part, compile_setting):
    from tests.speed.gpu_steps import time_steps  # only the worker imports torch

    return time_steps(WORKLOADS[shape], part, compile_setting)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", choices=WORKLOADS, default=["8B", "0.6B"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--compile", action="store_const", const=True, default="auto", help="set `compile: true`")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for all parts together")
    parser.add_argument("--output", type=Path, default=Path("runs", "speed-gpu.json"))
    arguments = parser.parse_args()
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    os.environ["TQDM_DISABLE"] = "1"

    # One worker runs every part, to import the libraries once. It is replaced after a failure, which may be sticky.
    deadline, results, pool = time.monotonic() + arguments.timeout, {}, None
    for shape, part in [(shape, part) for shape in arguments.shapes for part in arguments.parts]:
        name, timeout = f"{shape} {part}", min(MAX_PART_SECONDS, deadline - time.monotonic())
        if timeout <= 0:
            print(f"{name}: not run, no time is left", flush=True)
            continue
        pool = pool or multiprocessing.get_context("spawn").Pool(1)
        try:
            results[name] = result = pool.apply_async(time_part, (shape, part, arguments.compile)).get(timeout)
        except Exception as error:
            print(f"{name}: failed\n{''.join(traceback.format_exception(error))[-2500:]}", flush=True)
            pool.terminate()
            pool = None
            continue
        if ours := results.get(name.removesuffix("-stock")) if part.endswith("stock") else None:
            result["ratio"] = round(result["seconds"] / ours["seconds"], 2)
        print(f"{name}: {json.dumps({key: value for key, value in result.items() if value})}", flush=True)
        arguments.output.write_text(json.dumps(results, indent=1) + "\n")
    if pool:
        pool.terminate()


if __name__ == "__main__":
    main()
