"""`make speed`: runs the benchmarks, and writes their results under runs/."""

import argparse
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

GROUPS = ("simulate", "sft", "sgrpo", "evaluate")


def format_row(row):
    text = (
        f"{row['name']}: {row['ratio']}x ({row['spread'][0]} to {row['spread'][1]}), {row['seconds']} s and "
        f"{row['peak_mb']} MB against {row['peer_seconds']} s and {row['peer_peak_mb']} MB for {row['peer']}"
    )
    if "over_plain_grpo" in row:
        text += f"; {row['over_plain_grpo']}x our plain GRPO"
    return text


def main():
    import torch  # not at the top: every spawned side imports this module, and `simulate` runs without torch

    parser = argparse.ArgumentParser(description=__doc__)
    default_groups = ("gpu", *GROUPS) if torch.cuda.is_available() else GROUPS
    parser.add_argument("--only", nargs="+", choices=("gpu", *GROUPS), default=default_groups)
    parser.add_argument("--quick", action="store_true", help="one lap of each peer, and half the S-GRPO batch")
    parser.add_argument("--smollm", action="store_true", help="use SmolLM2-135M, and write runs/speed-smollm.json")
    arguments = parser.parse_args()
    output_path = Path("runs", "speed-smollm.json" if arguments.smollm else "speed.json")
    output_path.parent.mkdir(exist_ok=True)
    rows = []
    for group in arguments.only:
        if group == "gpu":
            subprocess.run([sys.executable, "-m", "tests.speed.gpu_speed"], check=False)
            continue
        for row in import_module(f"tests.speed.{group}_speed").run_benchmarks(arguments.smollm, arguments.quick):
            rows.append(row)
            output_path.write_text(json.dumps(rows, indent=1) + "\n")
            print(format_row(row), flush=True)


if __name__ == "__main__":
    main()
