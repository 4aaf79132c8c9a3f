"""The metrics of the race task, computed from ground-truth trajectories."""

import math

import numpy as np

from jink.core.arrays import Array, Floats
from jink.tasks.race.config import LAP_FRACTION, STATE_SPEC
from jink.tasks.task import FailureCause, Figure, Trajectories

LATERAL_WINDOW_S = 0.2
MAX_LATERAL_M_S2 = 11.5
"""The benchmark's limit on the 99th percentile: linear tires would otherwise allow any grip."""

METRICS = (
    Figure("completed", "laps completed", "rate", better="higher"),
    Figure("lap_s", "lap time (s)", "mean", better="lower", bounds=(0, math.inf), decimals=2),
    Figure(
        "lateral_p99_m_s2",
        f"lateral p99 (m/s², limit {MAX_LATERAL_M_S2})",
        "99th percentile",
        better="lower",
        samples="lateral_windows_m_s2",
    ),
    Figure("speed_m_s", "track speed (m/s)", "mean", "seconds", better="higher", decimals=2),
)
FAILURE_CAUSES = (
    FailureCause("collision", "collision", "crashed"),
    FailureCause("spin", "spin", "spun"),
    FailureCause("wrong_way", "wrong way", "wrong_way"),
    FailureCause("timeout", "timeout", "timed_out"),
)


def compute_lateral_windows(lateral_m_s2: Floats, dt_s: float) -> Floats:
    """Return the magnitude of the mean of per-step accelerations [steps] over each complete window."""
    window_steps = max(1, round(LATERAL_WINDOW_S / dt_s))
    window_count = len(lateral_m_s2) // window_steps
    return np.abs(lateral_m_s2[: window_count * window_steps].reshape(-1, window_steps).mean(axis=1))


def compute_time_gaps(states: Floats, reference_states: Floats, dt_s: float) -> Floats:
    """Return the seconds by which a car is behind a reference at the same progress, for each of its steps.

    Args:
        states: [steps + 1, STATE_SPEC.size]: the car's episode.
        reference_states: The states of the reference, from the same start.
        dt_s: The control period of both.

    Returns:
        [steps + 1]: the gaps, which are NaN beyond the greatest progress of the reference.
    """

    def compute_max_progress(episode_states: Floats) -> Floats:
        return np.maximum.accumulate(STATE_SPEC.get_field(episode_states, "progress_m"))

    reference_m, first_steps = np.unique(compute_max_progress(reference_states), return_index=True)
    reference_steps = np.interp(compute_max_progress(states), reference_m, first_steps, right=np.nan)
    return dt_s * (np.arange(len(states)) - reference_steps)


def compute_race_outcomes(trajectories: Trajectories, dt_s: float, lap_count: int) -> dict[str, Array]:
    """Compute the outcomes of `METRICS` and `FAILURE_CAUSES` for each episode.

    Args:
        trajectories: The episodes, with the layout `STATE_SPEC`.
        dt_s: The control period.
        lap_count: The laps of an episode. With 0, an episode is completed if it does not fail.

    Returns:
        One value for each episode, by outcome. `lap_s` is the mean over an episode's laps, or NaN if it
        failed or covered less than a lap. Each element of `lateral_windows_m_s2` is an array.
    """
    final_state = STATE_SPEC.unpack(trajectories.last())
    durations_s = trajectories.steps * dt_s
    crashed, spun, wrong_way, finished = (
        final_state[name] > 0 for name in ("collided", "spun", "wrong_way", "finished")
    )
    completed = finished if lap_count else ~(crashed | spun | wrong_way)
    covered_laps = final_state["progress_m"].astype(float) / final_state["lap_length_m"]
    timed_laps = lap_count or np.where(covered_laps >= LAP_FRACTION, covered_laps, np.nan)

    lateral_m_s2 = STATE_SPEC.get_field(trajectories.truth, "lateral_m_s2")
    windows_m_s2 = np.fromiter(
        (
            compute_lateral_windows(lateral_m_s2[1 : step_count + 1, episode], dt_s)
            for episode, step_count in enumerate(trajectories.steps)
        ),
        object,
    )
    return {
        "seconds": durations_s,
        "failed": ~completed,
        "completed": completed,
        "lap_s": np.where(completed, durations_s / timed_laps, np.nan),
        "lateral_p99_m_s2": np.array(
            [np.percentile(windows, 99) if len(windows) else np.nan for windows in windows_m_s2], float
        ),
        "lateral_windows_m_s2": windows_m_s2,
        "speed_m_s": final_state["progress_m"] / durations_s,
        "crashed": crashed,
        "spun": spun,
        "wrong_way": wrong_way,
        "timed_out": ~(completed | crashed | spun | wrong_way),
    }
