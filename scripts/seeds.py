"""Trains with several seeds, and prints a Markdown table with a row for each metric and a column per seed.

python scripts/seeds.py 10 drive --learner table --rule sarsa
"""

import json
import math
import sys
import tempfile
from pathlib import Path

from jink.bench.commands import measure_command_usage
from jink.tasks import make_task


def measure_run(arguments: list[str], seed: int) -> dict[str, float]:
    """Run `jink train` with `arguments` and `seed`, and return its test metrics, time and peak memory."""
    with tempfile.TemporaryDirectory() as output_directory:
        usage = measure_command_usage(
            "train", *arguments, "--seed", seed, "--out", output_directory, use_current_directory=True
        )
        result, *comparisons = json.loads(Path(output_directory, "result.json").read_text())["evaluations"]
    keys = [metric.key for metric in make_task(result["task"], result["settings"]).figures]
    metrics = {key: math.inf if result[key] is None else result[key] for key in keys}
    for comparison in comparisons:
        if comparison["policy"] in ("scattered", "hardware", "nominal"):
            metrics[comparison["policy"]] = comparison[keys[0]]
    return metrics | {"training_s": usage["seconds"], "memory_mb": usage["memory_mb"]}


def format_cell(value: float) -> str:
    """Format `value` with at least three significant digits."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    seed_count, *train_arguments = sys.argv[1:]
    runs = [measure_run(train_arguments, seed) for seed in range(int(seed_count))]
    for key in runs[0]:
        print(f"| {key} | {' | '.join(format_cell(run[key]) for run in runs)} |")
