"""Runs a Jackal policy on BARN under rigid-body physics, with `jink.load_policy` as its only use of jink.

python scripts/mujoco_barn.py navigate-jackal BARN_DIRECTORY

Any contact fails an episode, so the posts need no contact forces: the robot's outline is tested against
them after every physics step.
"""

import math
import re
from collections import Counter
from itertools import compress
from typing import Annotated, NamedTuple

import cyclopts
import numpy as np
from mujoco_jackal import JackalBatch, JackalSettings

import jink

START_M = -2.25 + 3j
START_HEADING_RAD = 1.57
GOAL_M = -2.25 + 13j
GOAL_RADIUS_M = 1.0
STOP_RADIUS_M = 0.2  # the robot stops this near to its estimate of the goal
TIME_LIMIT_S = 100.0
REFERENCE_SPEED_M_S = 2.0
PATH_CELL_M = 0.15
PATH_ORIGIN_M = -4.575 + 5.075j
POST_RADIUS_M = 0.075

HALF_LENGTH_M = 0.254
HALF_WIDTH_M = 0.215
LASER_OFFSET_M = 0.055
BEARINGS_RAD = np.radians(np.linspace(-135, 135, 720))
MAX_RANGE_M = 30.0
RANGE_NOISE_M = 0.01
DROPOUT_PROBABILITY = 0.01

_COLLISION_SEARCH_RADIUS_M = 1.0  # exceeds the outline's radius, plus a post's, plus the travel in a period
_POST_PATTERN = re.compile(r"<model name='unit_cylinder_\d+'>\s*<static>1</static>\s*<pose[^>]*>(\S+) (\S+)")


class Course(NamedTuple):
    name: str
    posts_m: np.ndarray
    """The center of each post, as x + iy."""
    reference_time_s: float


class Outcome(NamedTuple):
    course: Course
    end: str
    """One of "success", "collision", "false arrival" and "timeout"."""
    duration_s: float
    position_error_m: float
    """The error of the estimated pose at the end."""
    heading_error_rad: float

    @property
    def score(self):
        reference_s = self.course.reference_time_s
        return (
            (self.end == "success") * reference_s / np.clip(self.duration_s, 2 * reference_s, 8 * reference_s)
        )


def load_course(path):
    """Read the world file `path` and its reference path."""
    posts_m = np.array(_POST_PATTERN.findall(path.read_text()), float) @ [1, 1j]
    cells = np.load(path.parent / "path_files" / f"{path.stem.replace('world', 'path')}.npy") @ [1, 1j]
    length_m = np.abs(np.diff([START_M, *(PATH_ORIGIN_M + PATH_CELL_M * cells), GOAL_M])).sum()
    return Course(path.stem, posts_m, length_m / REFERENCE_SPEED_M_S)


def cast_scan(posts_m):
    """Return the exact ranges to `posts_m`, which are given in the laser's frame."""
    half_angles_rad = np.arcsin(POST_RADIUS_M / np.abs(posts_m))
    first_beams = np.searchsorted(BEARINGS_RAD, np.angle(posts_m) - half_angles_rad)
    beam_counts = np.searchsorted(BEARINGS_RAD, np.angle(posts_m) + half_angles_rad) - first_beams
    # One element for each pair of a post and a beam that hits it.
    beams = np.arange(beam_counts.sum()) + np.repeat(
        first_beams + beam_counts - beam_counts.cumsum(), beam_counts
    )
    centers_m = np.repeat(posts_m, beam_counts) * np.exp(-1j * BEARINGS_RAD[beams])
    ranges_m = np.full(len(BEARINGS_RAD), MAX_RANGE_M)
    np.minimum.at(ranges_m, beams, centers_m.real - np.sqrt(np.abs(POST_RADIUS_M**2 - centers_m.imag**2)))
    return ranges_m


def has_collision(posts_m, positions_m, headings_rad):
    """Return whether the outline touches a post at any pose of one control period."""
    near_posts_m = posts_m[np.abs(posts_m - positions_m[0]) < _COLLISION_SEARCH_RADIUS_M]
    offsets_m = (near_posts_m[:, None] - positions_m) * np.exp(-1j * headings_rad)
    gaps_x_m = np.maximum(np.abs(offsets_m.real) - HALF_LENGTH_M, 0)
    gaps_y_m = np.maximum(np.abs(offsets_m.imag) - HALF_WIDTH_M, 0)
    return (np.hypot(gaps_x_m, gaps_y_m) < POST_RADIUS_M).any()


def read_sensors(robots, courses, rng):
    """Return [robots, 724]: the scan, the goal in the body frame, and the wheels' speed and yaw rate."""
    positions_m, headings_rad = robots.get_poses()
    ranges_m = np.array(
        [
            cast_scan((course.posts_m - position_m) * np.exp(-1j * heading_rad) - LASER_OFFSET_M)
            for course, position_m, heading_rad in zip(courses, positions_m, headings_rad, strict=True)
        ]
    )
    ranges_m += (ranges_m < MAX_RANGE_M) * rng.normal(0, RANGE_NOISE_M, ranges_m.shape)
    ranges_m[rng.random(ranges_m.shape) < DROPOUT_PROBABILITY] = np.nan
    goals_m = (GOAL_M - robots.estimated_positions_m) * np.exp(-1j * robots.estimated_headings_rad)
    return np.column_stack([ranges_m, goals_m.real, goals_m.imag, robots.get_wheel_twists()])


def run_episodes(policy, courses, settings, seed=0):
    """Run one episode on each of `courses`, and return the outcomes in the order in which they end."""
    rng = np.random.default_rng(seed)
    robots = JackalBatch(settings, len(courses), START_M, START_HEADING_RAD)
    runner = policy.start(len(courses))
    step_limit = round(TIME_LIMIT_S / policy.dt)
    outcomes = []
    for step in range(1, step_limit + 1):
        commands = runner.act(read_sensors(robots, courses, rng))
        positions_m, headings_rad = robots.apply_commands(commands, policy.dt)
        is_running = np.zeros(len(courses), bool)
        for index, course in enumerate(courses):
            if has_collision(course.posts_m, positions_m[index], headings_rad[index]):
                end = "collision"
            elif np.abs(positions_m[index] - GOAL_M).min() < GOAL_RADIUS_M:
                end = "success"
            elif abs(robots.estimated_positions_m[index] - GOAL_M) < STOP_RADIUS_M:
                end = "false arrival"
            elif step == step_limit:
                end = "timeout"
            else:
                is_running[index] = True
                continue
            position_error_m = abs(robots.estimated_positions_m[index] - positions_m[index, -1])
            heading_error_rad = math.remainder(
                robots.estimated_headings_rad[index] - headings_rad[index, -1], math.tau
            )
            outcomes.append(Outcome(course, end, step * policy.dt, position_error_m, heading_error_rad))
        courses = list(compress(courses, is_running))
        if not courses:
            break
        robots.select_robots(is_running)
        runner.select_envs(np.flatnonzero(is_running))
    return outcomes


def print_summary(outcomes):
    """Print the success rate, the score, the pose errors and the worlds of the failed episodes."""
    success_rate = np.mean([outcome.end == "success" for outcome in outcomes])
    score = np.mean([outcome.score for outcome in outcomes])
    print(f"{len(outcomes)} episodes: success {success_rate:.1%}, score {score:.3f}")
    errors = np.abs([(outcome.position_error_m, outcome.heading_error_rad) for outcome in outcomes])
    for percentile in (50, 90):
        position_m, heading_rad = np.percentile(errors, percentile, axis=0)
        print(f"final pose error, {percentile}th percentile: {position_m:.2f} m, {heading_rad:.3f} rad")
    for end in ("collision", "false arrival", "timeout"):
        counts = Counter(outcome.course.name for outcome in outcomes if outcome.end == end)
        print(f"{end}: {counts.total()}", *(f"{name} ({count})" for name, count in counts.most_common()))


def evaluate_on_barn(
    policy: str,
    directory: cyclopts.types.ExistingDirectory,
    *,
    repeats: cyclopts.types.PositiveInt = 4,
    seed: int = 0,
    settings: Annotated[JackalSettings | None, cyclopts.Parameter(name="*")] = None,
):
    """Evaluate a Jackal policy on BARN in MuJoCo.

    Args:
        policy: A run directory, a policy file or a shipped name.
        directory: The directory of the world_N.world files.
        repeats: The number of episodes in each world.
        seed: The random seed of the laser's noise.
    """
    courses = [load_course(path) for path in sorted(directory.glob("world_*.world"))]
    if not courses:
        raise SystemExit(f"{directory} holds no world_N.world")
    print_summary(
        run_episodes(jink.load_policy(policy), courses * repeats, settings or JackalSettings(), seed)
    )


if __name__ == "__main__":
    cyclopts.run(evaluate_on_barn)
