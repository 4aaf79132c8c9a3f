"""`jink bench`."""

from json import dumps
from pathlib import Path

from jink.cli.output import print_message, print_table


def _format_row(case: str, value: float, unit: str) -> tuple[str, str, str]:
    return case, f"{value:,.0f}" if value >= 100 else f"{value:.3g}", unit


def measure_performance(
    *parts: str,
    task: tuple[str, ...] = (),
    peers: Path | None = None,
    track: tuple[Path, ...] = (),
    json: bool = False,
) -> None:
    """Measure jink's speed on this host, which should be otherwise idle.

    Args:
        parts: Benchmark parts: environments, beams, threads, physics, depth, learners, arithmetic, devices,
            gpu, commands, python, exports, loading, growth; with --peers, drive-peers, flip-peers,
            depth-peers, learner-peers, race-peers, gpu-peers, race. Running all parts takes up to an hour.
        task: The only task of environments, learners, commands, python and exports. Repeat it for several.
        peers: Python interpreter of an environment with the peer libraries, which are timed in the same run.
        track: The YAML file of a ROS map for race-peers. Repeat it for several; by default a generated one.
        json: Print the results as one JSON object.
    """
    from jink.bench import run_benchmarks

    results = []
    for result in run_benchmarks(parts, peers, track, task):
        results.append(result)
        print_message("{}: {} {}".format(*_format_row(*result)))
    if json:
        print(dumps({"format": 1, "results": [result._asdict() for result in results]}))
    else:
        print_table(["case", "result", ""], [_format_row(*result) for result in results])
