"""Runs the stages of a study: learning rate tuning, testing, and confirmation of differences."""

import itertools
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from rich.console import Console

from jink.studies.comparison import Difference, compute_corrected_level, find_differences, is_better
from jink.studies.config import FIRST_TUNING_SEED
from jink.studies.design import Arm, StudyDesign
from jink.studies.executors import WorkerPool
from jink.studies.gpu_trials import run_gpu_trials
from jink.studies.results import Panel, make_panels, make_series
from jink.studies.trial import Outcome, Trial, make_trials, run_trial
from jink.studies.trial_cache import StudyDirectory
from jink.tasks.task import Split
from jink.visualization.notebook import NotebookProgress

type Variant = tuple[Arm, float]
"""An arm and a learning rate scale."""

_LOG_INTERVAL_S = 10.0


@dataclass(frozen=True)
class StudyResults:
    """Everything that the answer and the page report."""

    panels: list[Panel]
    differences: list[Difference]
    """One difference for each outperformed arm, in each panel and metric."""
    tuning_errors: list[str]


class StudyRunner:
    """Runs the trials of `design` that `directory` has not cached, on the workers of `pool`."""

    def __init__(
        self, design: StudyDesign, directory: StudyDirectory, pool: WorkerPool, show_progress: bool
    ) -> None:
        self._design = design
        self._directory = directory
        self._pool = pool
        self._console = Console(stderr=True, quiet=not show_progress, highlight=False)
        self._notebook_bar = NotebookProgress() if show_progress and self._console.is_jupyter else None
        self._start_time_s = time.perf_counter()
        self._last_log_time_s = self._start_time_s
        self._completed_count = 0

    def run_study(self) -> StudyResults:
        """Run all stages, and return the results."""
        scales, tuning_errors = self._tune_learning_rates()
        outcomes = self._run_variants("testing", list(scales.items()), Split.TEST)
        panels = make_panels(
            self._design,
            {arm: outcomes[arm, scale] for arm, scale in scales.items()},
            {arm: _scale_learning_rate(arm, scale) for arm, scale in scales.items()},
        )
        return StudyResults(panels, self._confirm_differences(panels, scales), tuning_errors)

    def _tune_learning_rates(self) -> tuple[dict[Arm, float], list[str]]:
        """Return each arm's best learning rate scale on validation episodes, and the trials' errors."""
        arms = self._design.arms
        # The first maximum is selected, so a tie goes to the scale nearest 1.
        candidates = sorted(self._design.config.step_sizes, key=lambda scale: abs(math.log(scale)))
        variants = [(arm, scale) for arm in arms if arm.is_tuned for scale in candidates]
        outcomes = self._run_variants("tuning", variants, Split.VALIDATION) if len(candidates) > 1 else {}
        scores = {
            variant: _compute_selection_score(trial_outcomes) for variant, trial_outcomes in outcomes.items()
        }
        scales = {
            arm: max(candidates, key=lambda scale: scores.get((arm, scale), 0)) if arm.is_tuned else 1.0
            for arm in arms
        }
        errors = [
            f"{arm.name} {arm.condition}, at {scale:g} times its learning rate: {outcome['fault']}"
            for (arm, scale), trial_outcomes in outcomes.items()
            for outcome in trial_outcomes
            if "fault" in outcome
        ]
        return scales, errors

    def _confirm_differences(self, panels: Sequence[Panel], scales: Mapping[Arm, float]) -> list[Difference]:
        """Return a significant difference for each losing arm, unless tuning noise explains it.

        Tuning can give two equal arms different learning rates, and all seeds share that error. So
        if both arms use the same learner, the loser must also lose at the winner's learning rate scale.
        """

        def needs_control(difference: Difference) -> bool:
            winner = difference.winner.arm
            loser = difference.loser.arm
            has_same_learner = winner.run_config.learner_name == loser.run_config.learner_name
            return has_same_learner and winner.is_tuned and loser.is_tuned and scales[winner] != scales[loser]

        def get_priority(difference: Difference) -> tuple[bool, float]:
            winner_scores = difference.winner.compute_scores(difference.metric)
            return not needs_control(difference), float(np.median(winner_scores))

        metrics = self._design.reported_metrics
        # Keep one winner per loser, preferring a winner that needs no control trial, then the best score.
        difference_by_loser = {
            (difference.loser, difference.metric): difference
            for difference in sorted(find_differences(panels, metrics), key=get_priority)
        }
        controls = {
            difference: (difference.loser.arm, scales[difference.winner.arm])
            for difference in difference_by_loser.values()
            if needs_control(difference)
        }
        outcomes = self._run_variants("confirming", list(dict.fromkeys(controls.values())), Split.TEST)
        level = compute_corrected_level(panels, metrics)

        def is_confirmed(difference: Difference) -> bool:
            arm, scale = controls[difference]
            control = make_series(
                self._design,
                arm,
                difference.panel.test,
                outcomes[arm, scale],
                _scale_learning_rate(arm, scale),
            )
            return is_better(difference.winner, control, difference.metric, level)

        return [
            difference
            for difference in difference_by_loser.values()
            if difference not in controls or is_confirmed(difference)
        ]

    def _make_trials(self, arm: Arm, scale: float, split: Split) -> list[Trial]:
        config = self._design.config
        run_config = arm.run_config
        if not arm.baseline:
            run_config = run_config.with_learner_settings(
                **{run_config.learner.learning_rate_key: _scale_learning_rate(arm, scale)}
            )
        if split is Split.TEST:
            tasks = list(arm.test_tasks.values())
            seeds = range(config.first_seed, config.first_seed + config.seeds)
        else:
            tasks = [run_config.task]
            if not run_config.run.finalists:  # validations select no checkpoint, and tuning needs no curve
                run_config = replace(run_config, run=run_config.run.replace(checks=1, check_episodes=1))
            first_seed = FIRST_TUNING_SEED + config.first_seed
            seeds = range(first_seed, first_seed + config.tuning_seeds)
        return make_trials(run_config, arm.baseline, tasks, split, config.episodes, seeds)

    def _run_variants(
        self, stage: str, variants: Sequence[Variant], split: Split
    ) -> dict[Variant, list[Outcome]]:
        """Return the outcomes of each variant by seed, running the trials that are not cached."""
        trials_by_variant = {variant: self._make_trials(*variant, split) for variant in variants}
        # Interleave the arms, so that a change in the host's load affects their CPU times equally.
        trials = {
            trial.key: trial for trial in itertools.chain(*zip(*trials_by_variant.values(), strict=True))
        }
        outcomes = {
            key: cached_outcome
            for key, trial in trials.items()
            if (cached_outcome := self._directory.load_outcome(trial))
        }
        missing_trials = [trial for key, trial in trials.items() if key not in outcomes]
        later_trial_count = (
            len(self._design.arms) * self._design.config.seeds if split is Split.VALIDATION else 0
        )
        finished_trials = itertools.chain(
            ((trial, run_trial(trial)) for trial in missing_trials if trial.is_local),
            run_gpu_trials(self._pool, [trial for trial in missing_trials if trial.gpu_batch_size]),
            self._pool.run_jobs(
                run_trial, [trial for trial in missing_trials if not (trial.is_local or trial.gpu_batch_size)]
            ),
        )
        for trial, outcome in finished_trials:
            if isinstance(outcome, BaseException):  # not cached, so that the next run retries it
                outcomes[trial.key] = {"fault": f"{type(outcome).__name__}: {outcome}"}
            else:
                if trial.is_cacheable:
                    self._directory.save_outcome(trial, outcome)
                outcomes[trial.key] = outcome
            self._log_progress(stage, len(outcomes), len(trials), later_trial_count)
        return {
            variant: [outcomes[trial.key] for trial in variant_trials]
            for variant, variant_trials in trials_by_variant.items()
        }

    def _log_progress(
        self, stage: str, finished_trial_count: int, stage_trial_count: int, later_trial_count: int
    ) -> None:
        self._completed_count += 1
        now_s = time.perf_counter()
        trial_time_s = (now_s - self._start_time_s) / self._completed_count
        remaining_min = (stage_trial_count - finished_trial_count + later_trial_count) * trial_time_s / 60
        status = (
            f"{stage}: {finished_trial_count:,} of {stage_trial_count:,} trials, "
            f"about {remaining_min:.1f} min left"
        )
        is_last = finished_trial_count == stage_trial_count
        if self._notebook_bar:
            self._notebook_bar.update_progress(
                finished_trial_count / stage_trial_count, status, force=is_last
            )
        elif is_last or now_s - self._last_log_time_s >= _LOG_INTERVAL_S:
            self._last_log_time_s = now_s
            self._console.print(status)


def _scale_learning_rate(arm: Arm, scale: float) -> float:
    """Return the arm's learning rate times `scale`, or NaN for a baseline."""
    learner = arm.run_config.learner
    return math.nan if arm.baseline else scale * getattr(learner, learner.learning_rate_key)


def _compute_selection_score(outcomes: Sequence[Outcome]) -> float:
    """Return the mean selection score of `outcomes`, or -inf if a trial failed or its score is NaN."""
    scores = [outcome["tests"][0]["merit"] if "tests" in outcome else math.nan for outcome in outcomes]
    mean_score = float(np.mean(scores))
    return -math.inf if math.isnan(mean_score) else mean_score
