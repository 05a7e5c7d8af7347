"""Batches on the batched schedule: as many runs as fit, shared among this host's devices."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.engine.batched.advance import FULL_BLOCK, advance
from jaxrl_sel.engine.batched.seed_axis import over_seeds
from jaxrl_sel.engine.devices import Placement
from jaxrl_sel.engine.keys import key_of_seed
from jaxrl_sel.engine.runner import Runner, Setting
from jaxrl_sel.engine.state import Record, State, findings, start

_WINDOW = 64
MAX_BATCH = 2**16  # runs on one device
_PIECE_SECONDS = 1.0
_COPIES, _BYTES_PER_STEP = 4, 256  # a first guess at a run's memory: of its state, and of a block

_ROWS, _SHARED = PartitionSpec("devices"), PartitionSpec()

Varied = tuple[Setting, list[Any]]
"""A setting, and for each of its leaves None, or else its value [n] in each run."""


def begin(setting: Setting, seed: Array) -> State:
    return start(*setting, key_of_seed(seed))


def advance_batch(setting: Setting, state: State, times: Array, step_budget: Array) -> Any:
    return advance(*setting, state, times, step_budget)


def _findings(setting: Setting, state: State) -> dict[str, Array]:
    return findings(setting[1], state)


@cache
def on_rows(function: Callable[..., Any], devices: tuple[Any, ...], n_rows: int) -> Any:
    """`function` of a `Varied` setting, `n_rows` arguments by run, and then any shared ones.

    Each device works through its own runs, and never waits for another.
    """

    def one(setting: Setting, values: list[Any], rows: Any, shared: Any) -> Any:
        leaves, structure = jax.tree.flatten(setting)
        leaves = [x if value is None else value for x, value in zip(leaves, values, strict=True)]
        return function(jax.tree.unflatten(structure, leaves), *rows, *shared)

    def run(setting: Varied, *arguments: Any) -> Any:
        return jax.shard_map(
            over_seeds(one, (None, 0, 0, None)),
            mesh=Mesh(devices, ("devices",)),
            in_specs=(_SHARED, _ROWS, _ROWS, _SHARED),
            out_specs=_ROWS,
            check_vma=False,
        )(*setting, arguments[:n_rows], arguments[n_rows:])

    return jax.jit(run, donate_argnums=[1] * (function is advance_batch))


class BatchedRunner(Runner):
    """Settings that differ only in their numbers, for `n_runs` in equal batches that fit."""

    window = _WINDOW

    def __init__(
        self,
        settings: Sequence[Setting],
        placement: Placement,
        state_bytes: int,
        n_runs: int,
        max_batch: int = MAX_BATCH,
    ) -> None:
        self._devices, mesh = placement.devices, Mesh(placement.devices, ("devices",))
        self._by_row = NamedSharding(mesh, _ROWS)
        self._shared = jax.device_put(settings[0], NamedSharding(mesh, _SHARED))
        self._varied = [
            None
            if all(x is values[0] or np.array_equal(x, values[0]) for x in values)
            else np.stack(values)
            for values in zip(*map(jax.tree.leaves, settings), strict=True)
        ]
        each = -(-n_runs // len(placement.devices))
        fitting = placement.memory // (_COPIES * state_bytes + _BYTES_PER_STEP * FULL_BLOCK)
        while True:
            width = _equal_width(each, min(max(1, fitting), max_batch))
            needed = self._compile(width * len(placement.devices))
            if needed <= placement.memory or (
                width == 1 and placement.devices[0].platform == "cpu"
            ):
                break
            if width == 1:
                raise ValueError(
                    f"one run needs {needed / 1e9:,.1f} GB, which is more than the GPU has"
                )
            fitting = min(width - 1, int(0.9 * width * placement.memory / needed))

    def _compile(self, width: int) -> int:
        """Compile for batches of `width`, and say how many bytes each device then needs."""
        self.width, setting = width, self._setting(np.zeros(width, int))
        lowered = on_rows(begin, self._devices, 1).lower(
            setting, self._rows(np.zeros(width, np.uint32))
        )
        self._begin = lowered.compile()
        times = self._rows(np.zeros((width, _WINDOW), np.int32))
        arguments = setting, self._begin.out_info, times, np.float32(0)
        self.program = on_rows(advance_batch, self._devices, 2).lower(*arguments).compile()
        sizes = self.program.memory_analysis()
        held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
        return held + sizes.temp_size_in_bytes

    def _rows(self, tree: Any) -> Any:
        return jax.device_put(tree, self._by_row)

    def _setting(self, variants: np.ndarray) -> Varied:
        return self._shared, self._rows(jax.tree.map(lambda x: x[variants], self._varied))

    def _start(self, setting: Varied, seeds: np.ndarray) -> State:
        return self._begin(setting, self._rows(seeds))

    def _advance(
        self, setting: Varied, states: State, times: np.ndarray, step_budget: int
    ) -> tuple[State, Record, Array]:
        return self.program(setting, states, self._rows(times), np.float32(step_budget))

    def _findings(self, setting: Varied, states: State) -> dict[str, Array]:
        return on_rows(_findings, self._devices, 1)(setting, states)

    def _first_budget(self, n: int) -> tuple[int, float]:
        return 1, _PIECE_SECONDS


def _equal_width(n_runs: int, max_width: int) -> int:
    """A width up to `max_width` that splits `n_runs` evenly, rounded so that sweeps share it."""
    width = -(-n_runs // -(-n_runs // max_width))
    unit = 1 << max(0, width.bit_length() - 3)
    return min(max_width, -(-width // unit) * unit)
