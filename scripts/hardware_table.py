"""Print a policy's robustness figures under hardware conditions as Markdown, with 1,000 episodes for each.

python scripts/hardware_table.py flip-hardware
"""

import sys

import numpy as np

import jink
from jink.evaluation.episodes import load_policy_and_task
from jink.tasks.task import Split

EPISODE_COUNT = 1_000
NOMINAL_VEHICLE = {
    **dict.fromkeys(("mass_scale", "inertia_scale", "lag_scale", "thrust_scale", "motor_gain"), 1),
    "center_of_mass_m": 0,
}
SETTINGS_BY_ROW = {
    "benchmark": {},
    "40 ms of latency, on the nominal vehicle": {"latency_s": 0.04, **NOMINAL_VEHICLE},
    "40 ms of latency": {"latency_s": 0.04},
    "center of mass within 5 mm": {"center_of_mass_m": (-0.005, 0.005)},
    "center of mass 5 mm off in x and y": {"center_of_mass_m": 0.005},
    "motor gains within 12%": {"motor_gain": (0.88, 1.12)},
    "no position fix, dead reckoning": {"position_loss_s": 0.5},
    "no position fix, frozen estimate": {"position_loss_s": 0.5, "position_freeze": 1},
    "take-off, five flips and landing": {"takeoff_m": 1, "flips": 5},
}
HOVER_SETTINGS = {"flips": 0, "episode_s": 120, "gyro_bias_rad_s": 0.02}
INITIAL_TRANSIENT_S = 2


def measure_hover(source: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each long hover's largest distance in m and heading in degrees, after the initial transient."""
    policy, task = load_policy_and_task(source, {"conditions": "hardware"} | HOVER_SETTINGS)
    env = task.make_eval_env(Split.TEST, 0, range(EPISODE_COUNT))
    runner = policy.start(EPISODE_COUNT)
    observations, _ = env.reset()
    max_errors = np.zeros((2, EPISODE_COUNT))
    for step in range(task.max_steps):
        observations, *_ = env.step(runner.act(observations))
        if step * task.dt_s >= INITIAL_TRANSIENT_S:
            state = task.state_spec.unpack(env.get_true_state())
            w, _, _, z = np.abs(state["attitude_wxyz"].T)
            errors = np.linalg.norm(state["position_m"], axis=1), np.degrees(2 * np.arctan2(z, w))
            max_errors = np.maximum(max_errors, errors)
    return max_errors[0], max_errors[1]


def format_distribution(values: np.ndarray) -> str:
    """Format the median, the 99th percentile and the maximum of `values`."""
    return " | ".join(f"{value:.3g}" for value in np.percentile(values, [50, 99, 100]))


if __name__ == "__main__":
    (source,) = sys.argv[1:]
    print("| conditions | success | within 1.5 m | height span (m) |\n|---|---|---|---|")
    for label, settings in SETTINGS_BY_ROW.items():
        result = jink.evaluate(source, EPISODE_COUNT, conditions="hardware", **settings)
        airborne_rate = np.mean(result.outcomes["within_volume"] & ~result.outcomes["out_of_bounds"])
        success_rate = result["success"].value
        print(f"| {label} | {success_rate:.1%} | {airborne_rate:.1%} | {result['height_span_m'].value:.3f} |")
    print("\n| error | median | 99th percentile | maximum |\n|---|---|---|---|")
    result = jink.evaluate(source, EPISODE_COUNT, conditions="hardware", path="figure-eight")
    print(f"| figure of eight, RMS (m) | {format_distribution(result.outcomes['tracking_error_m'])} |")
    distances_m, headings_deg = measure_hover(source)
    print(f"| 120 s hover, largest distance (m) | {format_distribution(distances_m)} |")
    print(f"| 120 s hover, largest heading (°) | {format_distribution(headings_deg)} |")
