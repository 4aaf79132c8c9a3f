"""The scene of the simple car."""

from collections.abc import Sequence
from typing import Any

from jink.evaluation.recording import Recording
from jink.evaluation.result import Evaluation
from jink.policies.policy import Policy
from jink.tasks.drive.task import Drive
from jink.vehicles.car.simple import ACTIONS
from jink.visualization.scenes.drive_plots import make_action_map_section
from jink.visualization.scenes.ground import GroundScene
from jink.visualization.scenes.scene import ReportSection


class DriveScene(GroundScene):
    """Adds the value of each discrete action to the replay, and maps of the policy to the report."""

    task: Drive

    def get_constants(self) -> dict[str, Any]:
        return super().get_constants() | {"actionNames": ACTIONS}

    def make_report_sections(
        self, policy: Policy, recordings: Sequence[Recording], evaluations: Sequence[Evaluation]
    ) -> list[ReportSection]:
        sections = super().make_report_sections(policy, recordings, evaluations)
        return [make_action_map_section(policy, self.task), *sections]
