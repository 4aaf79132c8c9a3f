"""Replays test episodes as an interactive page, a GIF and a CSV file of every step."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jink.core.array_spec import ArraySpec
from jink.core.arrays import Array
from jink.core.config import Seed
from jink.core.errors import JinkError
from jink.core.files import PathLike, check_output_path, find_unused_path, open_atomic
from jink.evaluation.deployment import describe_safety
from jink.evaluation.episodes import load_deployment
from jink.evaluation.evaluation import EpisodeSelection
from jink.evaluation.recording import Recording, record_episodes, record_failures
from jink.interop.loading import PolicySource
from jink.tasks.task import Task
from jink.visualization.notebook import embed_page
from jink.visualization.pages import write_page
from jink.visualization.player import build_player_data
from jink.visualization.scenes import create_scene
from jink.visualization.scenes.scene import Animation

_MAX_FAILURE_COUNT = 12
_DEFAULT_SEARCH_EPISODE_COUNT = 1_000
_DEFAULT_PAGE_PATH = Path("replay.html")
_GIF_COLOR_COUNT = 64


class _ReplaySelection(EpisodeSelection):
    """The test episodes to search, from the index `episode` on."""

    episode: Seed


class Replay(list[Recording]):
    """A list with the recording of each episode shown. A notebook displays the player."""

    page: Path | None
    """The path of the page, or None if `failures` found no episode to show."""

    def __init__(self, recordings: Sequence[Recording], page: Path | None) -> None:
        super().__init__(recordings)
        self.page = page
        self._document = page and page.read_text(encoding="utf-8")  # a later replay may replace the file

    def __repr__(self) -> str:
        return f"Replay(episodes={[recording.episode for recording in self]}, page={self.page!r})"

    def _repr_html_(self) -> str:
        return embed_page(self._document, "Replay", height_px=720) if self._document else "No episode failed."


def replay(
    policy: PolicySource,
    out: PathLike | None = None,
    *,
    episode: int = 0,
    failures: bool = False,
    episodes: int | None = None,
    seed: int = 0,
    gif: PathLike | None = None,
    csv: PathLike | None = None,
    overwrite: bool = False,
    task: str | None = None,
    **settings: Any,
) -> Replay:
    """Write a self-contained page that replays test episodes.

    Args:
        policy: A policy, a run directory, a policy file, an ONNX file, a shipped name, a baseline, a
            function or `"module:name"`.
        out: The path of the page. The default is the first unused name among replay.html,
            replay-1.html, replay-2.html and so on.
        episode: The index of the test episode to show, as in `evaluate`.
        failures: Show the first 12 failures at or after `episode`. If no episode fails, no file is written.
        episodes: The number of episodes to search with `failures`; by default 1,000.
        seed: The seed from which the test episodes are generated.
        gif: The path of a GIF of the first episode shown.
        csv: The path of a CSV file with every step of the episodes shown.
        overwrite: Replace existing files. A jink replay page is replaced even if `overwrite` is false.
        task: The task of a function, or of an ONNX model that jink did not export.
        settings: Overrides of the task that the policy was trained on, such as `world="maze"`, and the
            settings of the safety filter, as in `evaluate`.

    Returns:
        A recording of each episode shown.

    Raises:
        JinkError: If the policy cannot be loaded, a setting is invalid, an output path is not writable, or
            `gif` is set for a task that cannot be rendered.
    """
    if episodes is None:
        episodes = _DEFAULT_SEARCH_EPISODE_COUNT
    elif not failures:
        raise JinkError("episodes has no effect without failures; to select one episode, use episode")
    selection = _ReplaySelection.parse({"episode": episode, "episodes": episodes, "seed": seed})
    page_path = Path(out) if out else _choose_default_page_path(overwrite)
    page_path = check_output_path(page_path, ".html", overwrite=overwrite)
    gif_path = check_output_path(Path(gif), ".gif", overwrite=overwrite) if gif else None
    csv_path = check_output_path(Path(csv), ".csv", overwrite=overwrite) if csv else None

    loaded_policy, loaded_task, safety = load_deployment(policy, settings, task)
    indices = range(selection.episode, selection.episode + selection.episodes)
    if failures:
        recordings = record_failures(
            loaded_policy, loaded_task, selection.seed, indices, _MAX_FAILURE_COUNT, safety
        )
    else:
        recordings = record_episodes(loaded_policy, loaded_task, selection.seed, indices[:1], safety)
    if not recordings:
        return Replay([], None)

    scene = create_scene(loaded_task)
    write_page(
        page_path,
        "replay.html",
        policy_name=loaded_policy.name,
        task=loaded_task,
        shows_failures=failures,
        notes=describe_safety(loaded_task, safety),
        scripts=scene.scripts,
        player=build_player_data(loaded_policy, scene, recordings, start_near_end=failures),
    )
    if gif_path:
        _write_gif(gif_path, scene.render_animation(recordings[0]))
    if csv_path:
        _write_csv(csv_path, loaded_task, recordings)
    return Replay(recordings, page_path)


def _choose_default_page_path(overwrite: bool) -> Path:
    if overwrite or not _DEFAULT_PAGE_PATH.exists(follow_symlinks=False):
        return _DEFAULT_PAGE_PATH
    path = find_unused_path(_DEFAULT_PAGE_PATH.stem, _DEFAULT_PAGE_PATH.suffix)
    logging.getLogger("jink").warning("%s exists, so the replay is written to %s", _DEFAULT_PAGE_PATH, path)
    return path


def _write_gif(path: Path, animation: Animation) -> None:
    """Write `animation` to `path` as a looping GIF, quantized to the palette of the middle frame."""
    frames = animation.frames
    palette = frames[len(frames) // 2].quantize(_GIF_COLOR_COUNT, Image.Quantize.FASTOCTREE)
    first_frame, *other_frames = (
        frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames
    )
    duration_ms = round(1_000 * animation.frame_duration_s)
    with open_atomic(path) as file:
        first_frame.save(file, "GIF", save_all=True, append_images=other_frames, duration=duration_ms, loop=0)


def _write_csv(path: Path, task: Task, recordings: Sequence[Recording]) -> None:
    with open_atomic(path) as file:
        for recording in recordings:
            columns = _build_csv_columns(task, recording)
            header = ",".join(columns) if recording is recordings[0] else ""
            rows = np.column_stack(list(columns.values()))
            np.savetxt(file, rows, fmt="%.10g", delimiter=",", header=header, comments="")


def _build_csv_columns(task: Task, recording: Recording) -> dict[str, Array]:
    """Return the columns of `recording`: a row per step, and a final-state row whose action is NaN."""
    steps = np.arange(len(recording.truth))
    columns = {"episode": np.full_like(steps, recording.episode), "step": steps, "time_s": steps * task.dt_s}
    _add_columns(columns, _split_columns(task.state_spec, recording.truth), "true_")
    _add_columns(columns, _split_columns(task.observation_spec, recording.readings), "read_")
    transition_columns = _split_columns(task.action_spec, recording.actions)
    if recording.outputs is not None:
        transition_columns |= _split_columns(recording.output_spec, recording.outputs)
    transition_columns["reward"] = recording.rewards
    padded_columns = {name: np.append(values, np.nan) for name, values in transition_columns.items()}
    _add_columns(columns, padded_columns, "asked_")
    _add_columns(columns, {"failed": (steps == steps[-1]) & recording.outcome["failed"]}, "episode_")
    return columns


def _add_columns(columns: dict[str, Array], new_columns: dict[str, Array], prefix: str) -> None:
    """Add `new_columns` to `columns`, with `prefix` before each name that is already in use."""
    for name, values in new_columns.items():
        columns[prefix + name if name in columns else name] = values


def _split_columns(spec: ArraySpec, array: Array) -> dict[str, Array]:
    """Return each column of `array` under its name in `spec`."""
    return dict(zip(spec.column_names, array.reshape(len(array), spec.size).T, strict=True))
