"""Makes a policy of a function that jink cannot trace or trust: a user's Python code, or an ONNX model."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from jink.core.array_spec import ArraySpec, make_vector_field
from jink.core.arrays import Array, Floats, Tensor, Weights
from jink.core.config import Positive, Settings
from jink.core.errors import JinkError
from jink.core.user_code import format_user_error
from jink.policies.adapters.scan_downsampling import ScanDownsampler
from jink.policies.policy import Policy, check_compatibility
from jink.policies.step_function import PolicyState
from jink.tasks import get_task_class, make_checked_task
from jink.tasks.cars.config import CarTaskConfig
from jink.tasks.fly3d.config import Fly3dConfig
from jink.tasks.task import Task

type PolicyFunction = Callable[..., Any]
"""`function(observations) -> actions`, or `function(observations, state) -> (actions, state)`."""


class SensorRequirements(Settings):
    """What a real car must measure for a policy."""

    fov_deg: Positive
    range_m: Positive
    needs_odometry: bool


@dataclass(frozen=True, eq=False)
class WrappedPolicy(Policy):
    """Calls `function` with NumPy arrays, and validates every result."""

    function: PolicyFunction = field(repr=False)
    initial_state: Floats | None = field(default=None, repr=False)
    """The state of one vehicle, or None if `function` takes no state."""
    accepts_nan: bool = False
    """Whether dropped beams and pixels reach `function` as NaN, and not as the maximum range."""
    sensor_requirements: SensorRequirements | None = None
    """None requires the car's whole scan and its odometry."""

    @cached_property
    def _task(self) -> Task:
        """The task, built on first use because the robot first removes the world from `task_settings`."""
        return get_task_class(self.task).parse(self.task_settings)

    @cached_property
    def observation_spec(self) -> ArraySpec:
        return self._task.observation_spec

    @cached_property
    def _action_spec(self) -> ArraySpec:
        return self._task.action_spec

    @cached_property
    def state_spec(self) -> ArraySpec:
        if self.initial_state is None:
            return ArraySpec()
        return ArraySpec(make_vector_field("state", "", self.initial_state.size))

    @cached_property
    def downsampler(self) -> ScanDownsampler | None:
        if not isinstance(self._task, CarTaskConfig):
            return None
        car = self._task.vehicle
        required = self.sensor_requirements or car
        return ScanDownsampler.from_car(car, car.beams, required.fov_deg, required.range_m)

    @property
    def needs_odometry(self) -> bool:
        if self.sensor_requirements:
            return self.sensor_requirements.needs_odometry
        return isinstance(self._task, CarTaskConfig)

    def with_task_config(self, task_settings: Mapping[str, Any], compatibility_keys: tuple[str, ...]) -> Self:
        check_compatibility(self.name, self._task.to_dict(), task_settings, compatibility_keys)
        return replace(self, task_settings=task_settings)

    def create_initial_state(self, vehicle_count: int) -> PolicyState:
        if self.initial_state is None:
            return super().create_initial_state(vehicle_count)
        return PolicyState(np.tile(self.initial_state.ravel(), (vehicle_count, 1)))

    def step(
        self, parameters: Weights, state: PolicyState, observations: Tensor
    ) -> tuple[PolicyState, Tensor]:
        """Call the function on copies of its inputs.

        Raises:
            JinkError: If the function raises or returns invalid values, or if this method is being traced.
        """
        if not isinstance(observations, np.ndarray):
            raise JinkError(f"{self.name} is a wrapped function or an ONNX model, which cannot be exported")
        vehicle_count = len(observations)
        inputs = self._prepare_observations(observations)
        if self.initial_state is None:
            actions = self._convert_actions(self._call_function(inputs), vehicle_count)
            return PolicyState(state.recurrent, actions), actions
        state_shape = (vehicle_count, *self.initial_state.shape)
        result = self._call_function(inputs, state.recurrent.reshape(state_shape).copy())
        if not isinstance(result, tuple) or len(result) != 2:
            raise JinkError(
                f"{self.name} has an initial_state, so it must return the tuple (actions, state); "
                f"got {type(result).__name__}"
            )
        actions = self._convert_actions(result[0], vehicle_count)
        next_state = self._convert_to_array(result[1], "state")
        if next_state.shape != state_shape:
            raise JinkError(
                f"{self.name} returned a state of shape {next_state.shape}; expected {state_shape}"
            )
        return PolicyState(next_state.astype(np.float32).reshape(vehicle_count, -1), actions), actions

    def _prepare_observations(self, observations: Floats) -> Floats:
        """Return a copy of `observations`, with ranges and depths as in the Gymnasium environment."""
        inputs = observations.copy()
        if isinstance(self._task, CarTaskConfig) and not self.accepts_nan:
            ranges_m = self.observation_spec.get_field(inputs, "ranges_m")
            np.fmin(ranges_m, self._task.vehicle.range_m, out=ranges_m)
            np.maximum(ranges_m, 0, out=ranges_m)
        elif isinstance(self._task, Fly3dConfig) and not self.accepts_nan:
            depths_m = self.observation_spec.get_field(inputs, "depth_m")
            np.fmin(depths_m, self._task.camera.range_m, out=depths_m)
        return inputs

    def _call_function(self, *arguments: Floats) -> Any:
        try:
            return self.function(*arguments)
        except JinkError:
            raise
        except Exception as error:
            raise JinkError(f"{self.name} raised {format_user_error(error)}") from error

    def _convert_to_array(self, values: Any, noun: str) -> Array:
        try:
            array = np.asarray(values)
        except (ValueError, TypeError, RuntimeError) as error:  # a ragged list, or a tensor with a gradient
            hint = "; if the first item holds the actions, return only that" * isinstance(values, tuple)
            raise JinkError(
                f"{self.name} returned {noun} that NumPy cannot convert to an array{hint}: {error}"
            ) from error
        if array.dtype.kind not in "biuf":
            raise JinkError(f"{self.name} must return {noun} as an array of numbers; got {values!r:.60}")
        return array

    def _convert_actions(self, values: Any, vehicle_count: int) -> Array:
        """Validate `values`, and return a new array of action indices, or of actions within their bounds."""
        spec = self._action_spec
        action_count = self._task.discrete_action_count
        actions = self._convert_to_array(values, "actions")
        expected_shape = (vehicle_count,) if action_count else (vehicle_count, spec.size)
        if spec.size == 1 and actions.shape in [(vehicle_count,), (vehicle_count, 1)]:
            actions = actions.reshape(expected_shape)
        if actions.shape != expected_shape:
            layout = f"an integer from 0 to {action_count - 1}" if action_count else f"a row of {spec}"
            raise JinkError(
                f"{self.name} returned actions of shape {actions.shape}; "
                f"expected {expected_shape}: {layout} for each vehicle"
            )
        if not (is_finite := np.isfinite(actions)).all():
            raise JinkError(
                f"{self.name} returned the action {actions[~is_finite][0]}; expected finite values"
            )
        if not action_count:
            return actions.clip(spec.low, spec.high).astype(np.float32)
        indices = actions.clip(0, action_count - 1).astype(int)
        if (is_invalid := indices != actions).any():
            raise JinkError(
                f"{self.name} returned the action {actions[is_invalid][0]:g}; "
                f"expected an integer from 0 to {action_count - 1}"
            )
        return indices


class UnboundPolicy(NamedTuple):
    """A function or a model that does not state the settings of its task."""

    name: str
    task: str | None
    """The name of the task, if the source states it."""
    bind: Callable[[Task], WrappedPolicy]
    """Creates the policy for a task. It raises JinkError if the source does not fit the task."""

    def bind_to_settings(self, task_name: str, settings: Mapping[str, Any]) -> WrappedPolicy:
        """Create the policy for the task `task_name` with a user's `settings`."""
        task = make_checked_task(task_name, settings)
        accepts_nan = "lost_as_nan" in settings and task.to_dict()["lost_as_nan"]
        policy = self.bind(task)
        if self.task and not settings:
            logging.getLogger("jink").warning(
                "%s does not store its training settings, so the defaults of %s are assumed.",
                self.name,
                self.task,
            )
        return replace(policy, accepts_nan=True) if accepts_nan else policy


def make_unbound_policy(
    function: PolicyFunction, name: str | None = None, initial_state: Floats | None = None
) -> UnboundPolicy:
    """Prepare a user's `function`, which is then never called from two threads at once."""
    policy_name = name or getattr(function, "__name__", type(function).__name__)
    locked_function = partial(_call_with_lock, Lock(), function)

    def bind_task(task: Task) -> WrappedPolicy:
        return WrappedPolicy(policy_name, task.name, task.to_dict(), locked_function, initial_state)

    return UnboundPolicy(policy_name, None, bind_task)


def _call_with_lock(lock: Lock, function: PolicyFunction, *arguments: Floats) -> Any:
    with lock:
        result = function(*arguments)
        # The function may reuse its output arrays in the next call, which another thread can start at once.
        return tuple(map(_copy_array, result)) if isinstance(result, tuple) else _copy_array(result)


def _copy_array(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def wrap_policy(
    function: PolicyFunction,
    task: str,
    *,
    initial_state: ArrayLike | None = None,
    name: str | None = None,
    **settings: Any,
) -> Policy:
    """Make a policy of a function, for `evaluate`, `replay`, `study` and `jink robot`.

    The function gets the float32 observations [vehicles, d] of the task's Gymnasium environment, and returns
    the actions: [vehicles] integers for the simple car, and otherwise [vehicles, k] values, which are clipped
    to their bounds. The number and the order of the vehicles change between calls, so anything that the
    function remembers about a vehicle must be in its state.

    Args:
        function: `function(observations) -> actions`. With `initial_state`, it is
            `function(observations, state) -> (actions, state)`, where `state` has a row for each vehicle.
        task: The name of the task.
        initial_state: The state of one vehicle at the start of an episode: a number, or an array of any
            shape. It is stored as float32.
        name: The name in results and error messages; by default the function's name.
        settings: The task's settings, such as `beams=30` or `vehicle="turtlebot3"`.

    Returns:
        The policy. Running it raises `JinkError` if the function raises, or returns a wrong shape or NaN.

    Raises:
        JinkError: If `function` is not callable, or the task, a setting or `initial_state` is invalid.
    """
    if not callable(function):
        raise JinkError(f"function must be callable; got {function!r:.60}")
    try:
        state = None if initial_state is None else np.array(initial_state, np.float32)
    except ValueError, TypeError:
        raise JinkError(f"initial_state must be a number or an array; got {initial_state!r:.60}") from None
    return make_unbound_policy(function, name, state).bind_to_settings(task, settings)
