"""The scene of a race: the line colored by speed, the g-g diagram, and the time gap to each baseline."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from jink.core.array_spec import ArraySpec, make_vector_field
from jink.core.arrays import Floats
from jink.evaluation.episodes import load_baseline
from jink.evaluation.recording import Recording, record_episodes
from jink.evaluation.result import Evaluation
from jink.policies.policy import Policy
from jink.tasks.race.config import STATE_SPEC
from jink.tasks.race.metrics import LATERAL_WINDOW_S, MAX_LATERAL_M_S2, compute_time_gaps
from jink.tasks.race.task import Race
from jink.visualization.encoding import encode_table
from jink.visualization.plots import Plot
from jink.visualization.race_drawing import draw_acceleration_diagram, draw_speed_line, draw_time_gaps
from jink.visualization.scenes.ground import GroundScene
from jink.visualization.scenes.ground_plots import make_top_view
from jink.visualization.scenes.scene import ReportSection

_MAP_SIZE_IN = (3.5, 3.5)
_ACCELERATION_SPEC = ArraySpec(make_vector_field("acceleration_m_s2", "m/s²", ("lateral", "longitudinal")))


class RaceScene(GroundScene):
    """Adds speed, accelerations and the baselines, which drive the same episode, to the car's scene."""

    scripts: ClassVar = ("chart.js", "ground.js", "race.js")
    task: Race

    def __init__(self, task: Race) -> None:
        super().__init__(task)
        self._baseline_states: dict[tuple[int, int], dict[str, Floats]] = {}

    def get_constants(self) -> dict[str, Any]:
        return super().get_constants() | {
            "maxSpeed": self.task.vehicle.speed_m_s,
            "grip": self.task.dynamics.grip_m_s2,
            "lateralLimit": MAX_LATERAL_M_S2,
            "baselineNames": [name for name, _ in self.task.list_baselines()],
        }

    def encode_episode(self, recording: Recording) -> dict[str, Any]:
        gaps_s = self._compute_gaps(recording)
        gap_spec = ArraySpec(make_vector_field("gaps_s", "s", gaps_s))
        position_spec = STATE_SPEC.select_fields("position_m")
        return super().encode_episode(recording) | {
            "accelerations": encode_table(_ACCELERATION_SPEC, self._average_accelerations(recording)),
            "gaps": encode_table(gap_spec, np.column_stack(list(gaps_s.values()))),
            **{
                f"baseline{index}": encode_table(position_spec, STATE_SPEC.get_field(states, "position_m"))
                for index, states in enumerate(self._run_baselines(recording).values())
            },
        }

    def make_report_sections(
        self, policy: Policy, recordings: Sequence[Recording], evaluations: Sequence[Evaluation]
    ) -> list[ReportSection]:
        line_plots, acceleration_plots, gap_plots = zip(*map(self._make_plots, recordings), strict=True)
        return [
            ReportSection(
                "Lines",
                "The first test episodes, colored by speed. A dot marks the start, and a cross a failure.",
                line_plots,
            ),
            ReportSection(
                "G-g diagrams",
                f"Accelerations, averaged over {LATERAL_WINDOW_S:g} s. The circle is the friction limit, and "
                f"the dashed lines are the benchmark's limit of {MAX_LATERAL_M_S2:g} m/s².",
                acceleration_plots,
            ),
            ReportSection(
                "Gap to the baselines",
                "The time behind each baseline at the same point of the same episode, so a negative gap is a "
                "lead. A curve ends where its baseline failed. race-line has the map and the true pose.",
                gap_plots,
            ),
        ]

    def _make_plots(self, recording: Recording) -> tuple[Plot, Plot, Plot]:
        task = self.task
        states = STATE_SPEC.unpack(recording.truth)
        episode = recording.episode
        title = f"Episode {episode}"
        draw_line = partial(
            draw_speed_line,
            view=make_top_view(task, recording),
            speeds_m_s=states["speed_m_s"],
            max_speed_m_s=task.vehicle.speed_m_s,
        )
        draw_accelerations = partial(
            draw_acceleration_diagram,
            accelerations_m_s2=self._average_accelerations(recording),
            speeds_m_s=states["speed_m_s"],
            max_speed_m_s=task.vehicle.speed_m_s,
            grip_m_s2=task.dynamics.grip_m_s2,
            lateral_limit_m_s2=MAX_LATERAL_M_S2,
        )
        draw_gaps = partial(
            draw_time_gaps, progress_m=states["progress_m"], gaps_s=self._compute_gaps(recording)
        )
        line_title = f"{title}: {recording.outcome['seconds']:.2f} s"
        return (
            Plot(f"line-{episode}", line_title, "x (m)", "y (m)", draw_line, _MAP_SIZE_IN),
            Plot(
                f"g-g-{episode}", title, "leftward (m/s²)", "forward (m/s²)", draw_accelerations, _MAP_SIZE_IN
            ),
            Plot(f"gap-{episode}", title, "distance along the centerline (m)", "gap (s)", draw_gaps),
        )

    def _average_accelerations(self, recording: Recording) -> Floats:
        """Return [steps + 1, 2]: the lateral and the longitudinal mean over the preceding window."""
        window_steps = max(1, round(LATERAL_WINDOW_S / self.task.dt_s))
        weights = np.full(window_steps, 1 / window_steps)
        series = (
            STATE_SPEC.get_field(recording.truth, name) for name in ("lateral_m_s2", "longitudinal_m_s2")
        )
        return np.column_stack([np.convolve(values, weights)[: len(values)] for values in series])

    def _compute_gaps(self, recording: Recording) -> dict[str, Floats]:
        return {
            name: compute_time_gaps(recording.truth, states, self.task.dt_s)
            for name, states in self._run_baselines(recording).items()
        }

    def _run_baselines(self, recording: Recording) -> dict[str, Floats]:
        """Return the states of each baseline in the episode of `recording`."""
        key = (recording.seed, recording.episode)
        if key not in self._baseline_states:
            episodes = range(recording.episode, recording.episode + 1)
            self._baseline_states[key] = {}
            for name, task in self.task.list_baselines():
                (baseline,) = record_episodes(load_baseline(name, task), task, recording.seed, episodes)
                self._baseline_states[key][name] = baseline.truth
        return self._baseline_states[key]
