"""`jink replay`."""

from functools import partial
from pathlib import Path

from jink.cli.options import forward_options


def replay_policy(
    policy: str,
    /,
    *,
    task: str | None = None,
    out: Path | None = None,
    episode: int = 0,
    failures: bool = False,
    episodes: int | None = None,
    seed: int = 0,
    gif: Path | None = None,
    csv: Path | None = None,
    overwrite: bool = False,
    **setting: str,
) -> None:
    """Write an HTML page that replays a policy on held-out test episodes.

    Args:
        policy: A run directory, a policy file, an ONNX file, a shipped policy, a baseline, or module:name.
        task: The task of a function, or of an ONNX model that jink did not export.
        out: The output HTML file. By default the first unused name of replay-1.html, replay-2.html, ...
        episode: Index of the test episode to show, as numbered by jink eval.
        failures: Find and show up to twelve episodes that fail.
        episodes: Number of episodes to search with --failures; by default 1,000.
        seed: Random seed, which selects the episodes.
        gif: Also save the first episode shown as this GIF.
        csv: Also save every step of the episodes shown in this CSV file.
        overwrite: Replace existing files. A replay page that jink wrote is replaced without this flag.
        setting: An override of a task setting, such as --world maze. For a real car, also
            --safety-filter true|false, and the speed cap and the margins of jink robot.
    """
    import jink
    from jink.core.files import find_unused_path

    out = out or find_unused_path("replay", ".html")
    options = {"task": task, "episode": episode, "failures": failures, "episodes": episodes, "seed": seed}
    outputs = {"out": out, "gif": gif, "csv": csv, "overwrite": overwrite}
    recordings = forward_options(partial(jink.replay, policy), options | outputs, setting)
    if not recordings:
        print("No episode failed, so nothing was written. Search more episodes with --episodes.")
        return
    noun = "episodes" if len(recordings) > 1 else "episode"
    indices = ", ".join(str(recording.episode) for recording in recordings)
    paths = ", ".join(str(path) for path in (out, gif, csv) if path)
    print(f"Wrote {noun} {indices} to {paths}")
