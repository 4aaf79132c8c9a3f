"""Gymnasium's `info`: a step writes one array, whose fields are decoded only when they are read."""

import copy
from collections.abc import Callable, Collection, Iterator, MutableMapping, Sequence
from sys import getrefcount
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.arrays import Array, Bools, Floats

INFO_KEYS = ("state", "action", "clearance_m", "outcome", "reward", "reward_terms", "step_count")

_END_FLAGS = ("terminated", "truncated")
_HEADER_SPEC = ArraySpec(*map(ArrayField, ("step_count", "reward", *_END_FLAGS)))
HEADER = _HEADER_SPEC.offsets
"""The first rows of every info array. The step loop writes them, and the action in the last rows."""

_ALIASING_ENV_COUNT = 128  # with a multiple of this many columns, the rows share few sets of the CPU cache
_CACHE_LINE_COLUMNS = 16
_count_items = dict.__len__  # of a `StepInfo`, without decoding it
_SOURCE_KEY = "_source"  # the item of a `StepInfo` that holds its array until every field is decoded


class InfoLayout:
    """The rows of a task's info array, which is float32 [rows, env_count]."""

    def __init__(
        self, state: ArraySpec, action_size: int, outcomes: Sequence[str], reward_terms: Sequence[str]
    ) -> None:
        """Define the layout.

        Args:
            state: The ground-truth state after the step.
            action_size: The number of values in an action.
            outcomes: The names of the task's boolean events, each stored as 0 or 1.
            reward_terms: The names of the terms whose sum is the reward.
        """
        self.state = state
        self.outcomes = tuple(outcomes)
        self.reward_terms = tuple(reward_terms)
        names = (*outcomes, *reward_terms, "world_index")
        self._spec = (
            _HEADER_SPEC
            + ArraySpec(*map(ArrayField, names))
            + ArraySpec(
                ArrayField("state", components=tuple(range(state.size))),
                ArrayField("action", components=tuple(range(action_size))),
            )
        )
        self.row_count = self._spec.size

    @property
    def offsets(self) -> Any:
        """The row of each outcome, each term and `world_index`, and the first row of `state` and `action`."""
        return self._spec.offsets

    def get_rows(self, array: Floats, name: str) -> Floats:
        """Return a view of the row or rows of `array` that start at `offsets.name`."""
        return array[self._spec.get_index(name)]

    def get_row_range(self, array: Floats, first_name: str, row_count: int) -> Floats:
        """Return a view of `row_count` rows of `array`, starting at `offsets.first_name`."""
        start = self._spec.get_offset(first_name)
        return array[start : start + row_count]


class InfoDecoder(NamedTuple):
    """Converts info arrays to named fields. It holds no state that a later step changes."""

    layout: InfoLayout
    compute_clearance: Callable[[dict[str, Floats], Floats], Floats] | None = None
    """Maps the state and the world indices to clearances in meters. None for a task in empty space."""
    excluded_names: Collection[str] = ()
    """The state fields, outcomes and terms of `layout` that do not apply to this task."""
    has_discrete_actions: bool = False
    can_diverge: bool = False
    """Whether NaN in the first state row marks a numerical divergence."""

    def decode_field(self, array: Floats, key: str) -> Any:
        """Return the value of `key`, one of `INFO_KEYS`, for every environment of `array`."""
        match key:
            case "state":
                return self._decode_state(array)
            case "action":
                actions = self.layout.get_rows(array, "action")
                return actions[0].astype(np.int64) if self.has_discrete_actions else actions.T
            case "clearance_m":
                return self._decode_clearance(array)
            case "outcome":
                return self._decode_outcome(array)
            case "reward":
                return array[HEADER.reward].copy()
            case "reward_terms":
                names = self.layout.reward_terms
                terms = self.layout.get_row_range(array, names[0], len(names))
                return self._name_rows(names, np.where(self.compute_valid_mask(array), terms, 0))
            case _:
                return array[HEADER.step_count].astype(np.int64)

    def compute_valid_mask(self, array: Floats) -> Bools:
        """Return False where the step has no reward: a reset step, or a numerical divergence."""
        is_running: Bools = array[HEADER.step_count] > 0
        return is_running & ~self._find_divergence(array) if self.can_diverge else is_running

    def _find_divergence(self, array: Floats) -> Bools:
        return np.isnan(self.layout.get_rows(array, "state")[0])

    def _name_rows(self, names: Sequence[str], rows: Any) -> dict[str, Array]:
        return {name: row for name, row in zip(names, rows, strict=True) if name not in self.excluded_names}

    def _decode_state(self, array: Floats) -> dict[str, Floats]:
        state = self.layout.state.unpack(self.layout.get_rows(array, "state").T)
        return {name: value for name, value in state.items() if name not in self.excluded_names}

    def _decode_outcome(self, array: Floats) -> dict[str, Bools]:
        names = (*_END_FLAGS, *self.layout.outcomes)
        flags = self.layout.get_row_range(array, names[0], len(names)) != 0
        flags[len(_END_FLAGS) :] &= self.compute_valid_mask(array)
        outcome = self._name_rows(names, flags)
        return outcome | {"diverged": self._find_divergence(array)} if self.can_diverge else outcome

    def _decode_clearance(self, array: Floats) -> Floats:
        if self.compute_clearance is None:
            return np.full(array.shape[1], np.inf, np.float32)
        world_indices = self.layout.get_rows(array, "world_index")
        clearances_m = self.compute_clearance(self._decode_state(array), world_indices)
        # A vehicle may have passed through the obstacle by the end of the step.
        clearances_m[self._decode_outcome(array)["collided"]] = 0
        return clearances_m


type InfoSource = tuple[InfoDecoder, Floats, int | slice]
"""The decoder, the array, and its columns: those of all environments, or the index of one."""


if TYPE_CHECKING:  # the type stubs derive `dict` from `MutableMapping`, which forbids this order of bases
    _OverridableDict = dict[str, Any]
else:

    class _OverridableDict(MutableMapping, dict):
        """A `dict`, as Gymnasium requires, whose other methods call the few that a subclass overrides."""

        __slots__ = ()
        __getitem__ = dict.__getitem__
        __setitem__ = dict.__setitem__
        __ne__ = object.__ne__


class StepInfo(_OverridableDict):
    """A dictionary with the keys `INFO_KEYS`, each of which is decoded at its first use.

    Create it as `StepInfo(_source=source)`, with an `InfoSource`.
    """

    __slots__ = ()

    def __missing__(self, key: str) -> Any:
        if key not in INFO_KEYS or (source := dict.get(self, _SOURCE_KEY)) is None:
            raise KeyError(key)
        decoder, array, index = source
        if isinstance(index, slice):
            self[key] = decoder.decode_field(array[:, index], key)
        else:
            self[key] = _remove_batch_axis(decoder.decode_field(array[:, index, None], key))
        return self[key]

    def __contains__(self, key: object) -> bool:
        return dict.__contains__(self, key) or (key in INFO_KEYS and dict.__contains__(self, _SOURCE_KEY))

    def __iter__(self) -> Iterator[str]:
        return dict.__iter__(self._decode_all())

    def __reversed__(self) -> Iterator[str]:
        return dict.__reversed__(self._decode_all())

    def __len__(self) -> int:
        return dict.__len__(self._decode_all())

    def __bool__(self) -> bool:
        return _count_items(self) > 0

    def __delitem__(self, key: str) -> None:
        dict.__delitem__(self._decode_all(), key)

    def __repr__(self) -> str:
        return dict.__repr__(self._decode_all())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __deepcopy__(self, memo: dict[int, Any]) -> StepInfo:
        """Copy without decoding, since Stable-Baselines3 copies the info of every step."""
        items = dict(dict.items(self))
        if (source := items.pop(_SOURCE_KEY, None)) is None:
            return StepInfo(copy.deepcopy(items, memo))
        decoder, array, index = source
        source = (
            (decoder, array.copy(), index) if isinstance(index, slice) else (decoder, array[:, [index]], 0)
        )
        return StepInfo(copy.deepcopy(items, memo), _source=source)

    def _decode_all(self) -> StepInfo:
        if dict.__contains__(self, _SOURCE_KEY):
            items = {key: self[key] for key in INFO_KEYS} | dict(dict.items(self))
            del items[_SOURCE_KEY]
            dict.clear(self)
            dict.update(self, items)
        return self

    def get_source(self) -> InfoSource:
        """Return the undecoded data. It is available until the dictionary is first iterated."""
        source: InfoSource = self[_SOURCE_KEY]
        return source

    def select_env(self, index: int) -> StepInfo:
        """Return the info of environment `index`, without a batch axis. See `get_source` for when."""
        decoder, array, _ = self[_SOURCE_KEY]
        return StepInfo(_source=(decoder, array, index))


class InfoBuffers:
    """Provides each step's `StepInfo` and its array, and reuses those that the caller has dropped unread.

    Creating them takes a sixth of the step of one environment. A loop still holds the previous step's info
    during the next step, so two pairs alternate.
    """

    def __init__(self, decoder: InfoDecoder, env_count: int, is_batched: bool) -> None:
        padding = 0 if env_count % _ALIASING_ENV_COUNT else _CACHE_LINE_COLUMNS
        self._decoder = decoder
        self._shape = (decoder.layout.row_count, env_count + padding)
        self._columns = slice(env_count) if is_batched else 0
        self._older = self._allocate_pair()
        self._newer = self._allocate_pair()

    def acquire_pair(self) -> tuple[StepInfo, Floats]:
        """Return an info that nothing else refers to, and the array that the step must fill for it."""
        pair = self._older
        # Both counts include `pair` and the argument. The array's includes the info's source, and each view.
        if getrefcount(pair[0]) != 2 or getrefcount(pair[1]) != 3 or _count_items(pair[0]) != 1:
            pair = self._allocate_pair()
        self._older = self._newer
        self._newer = pair
        return pair

    def _allocate_pair(self) -> tuple[StepInfo, Floats]:
        array = np.empty(self._shape, np.float32)
        return StepInfo(_source=(self._decoder, array, self._columns)), array


def _remove_batch_axis(value: Any) -> Any:
    """Convert a field of a batch of one to Python scalars and one-dimensional arrays."""
    if isinstance(value, dict):
        return {name: _remove_batch_axis(item) for name, item in value.items()}
    return value.item() if value.ndim == 1 else value[0].copy()
