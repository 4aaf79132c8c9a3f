"""The success conditions and metrics of a flight to a goal, computed from the ground-truth trajectory."""

import numpy as np

from jink.core.arrays import Array
from jink.tasks.fly3d.config import Fly3dConfig
from jink.tasks.task import FailureCause, Figure, Trajectories

METRICS = (
    Figure("success", "success", "rate", better="higher"),
    Figure("crashed", "crashed", "rate", better="lower"),
    Figure("overspeed", "overspeed", "rate", better="lower"),
    Figure("timed_out", "timed out", "rate", better="lower"),
    Figure("flight_s", "time to the goal (s)", "median", better="lower"),
)
FAILURE_CAUSES = (
    FailureCause("collision", "collision", "collided"),
    FailureCause("overspeed", "speed above overspeed_ratio times the limit", "overspeed"),
    FailureCause("timeout", "timeout", "timed_out"),
    FailureCause("numerical_divergence", "numerical divergence", "diverged"),
)


def compute_episode_outcomes(config: Fly3dConfig, trajectories: Trajectories) -> dict[str, Array]:
    """Compute the outcomes of each episode in `trajectories`.

    Args:
        config: The task's settings.
        trajectories: The ground-truth states.

    Returns:
        An array [episodes] for success, for each of its conditions and for each metric.
    """
    final = config.state_spec.unpack(trajectories.last())
    velocities_m_s = config.state_spec.get_field(trajectories.truth, "velocity_m_s")
    peak_speeds_m_s = np.array(
        [
            np.linalg.norm(velocities_m_s[: step_count + 1, episode].astype(float), axis=1).max()
            for episode, step_count in enumerate(trajectories.steps)
        ]
    )
    has_diverged = np.isnan(final["position_m"]).any(axis=1)
    has_collided = (final["clearance_m"] <= 0) & ~has_diverged
    has_crashed = has_collided | has_diverged
    has_arrived = ~has_crashed & (final["hover_s"] > config.hover_s - config.dt_s / 2)
    is_overspeed = peak_speeds_m_s > config.overspeed_ratio * final["speed_limit_m_s"]
    success = has_arrived & ~is_overspeed
    durations_s = trajectories.steps * config.dt_s
    return {
        "seconds": durations_s,
        "failed": ~success,
        "success": success,
        "crashed": has_crashed,
        "overspeed": is_overspeed,
        "timed_out": ~has_arrived & ~has_crashed,
        "flight_s": np.where(success, durations_s - final["hover_s"], np.nan),
        "collided": has_collided,
        "diverged": has_diverged,
        "speed_limit_m_s": final["speed_limit_m_s"],
        "peak_speed_m_s": peak_speeds_m_s,
    }
