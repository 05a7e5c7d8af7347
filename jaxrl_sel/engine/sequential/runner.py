"""Batches on the sequential and the leaping schedule: a few seeds in turn, on one thread."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

from jaxrl_sel._util.pytrees import Array, tree_index, tree_update
from jaxrl_sel.engine.checkpoints import WINDOW
from jaxrl_sel.engine.devices import Placement
from jaxrl_sel.engine.keys import key_of_seed
from jaxrl_sel.engine.leaping import advance as leaping
from jaxrl_sel.engine.runner import Runner, Setting
from jaxrl_sel.engine.sequential import advance as sequential
from jaxrl_sel.engine.state import Record, State, blank_records, findings, shapes_of, start
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.kernel import one_kernel
from jaxrl_sel.ops.precision import count_type, is_wide
from jaxrl_sel.ops.vectorised import vectorised
from jaxrl_sel.versioning.trace_cache import traced_once

_BATCH_BYTES = 2**20
_MAX_BATCH = 32
_PIECE_SECONDS = 0.2
_FIRST_PIECE_BYTES = 2**27  # at first each step may end an episode, and planning reads every table
_BYTES_PER_SECOND = 5e7  # each piece copies its states, so large ones get longer pieces
_CUTS = 8  # a piece passes at most a few times as many, since the first cuts are far cheaper


Leaves = list[Array]
"""Those of a batch's `State`, whose structure is known only to a process that has traced it."""

for _class in (Record, Sum):
    export.register_pytree_node_serialization(
        _class,
        serialized_name=f"jaxrl_sel.{_class.__name__}",
        serialize_auxdata=lambda _: b"",
        deserialize_auxdata=lambda _: (),
    )


def _states(setting: Setting, leaves: Leaves) -> State:
    return jax.tree.unflatten(jax.tree.structure(shapes_of(*setting)[0]), leaves)


@jax.jit
@traced_once
def _start(setting: Setting, seeds: Array) -> Leaves:
    with vectorised(False):
        states = one_kernel(jax.lax.map, lambda seed: start(*setting, key_of_seed(seed)), seeds)
    return jax.tree.leaves(states)


@partial(jax.jit, donate_argnums=1)
@traced_once
def _advance(
    setting: Setting, leaves: Leaves, times: Array, step_budget: Array
) -> tuple[Leaves, Record]:
    advance: Any = leaping.advance if is_wide() else sequential.advance

    def each_seed() -> tuple[State, Record]:
        def one(i: Array, batch: tuple[State, Record]) -> tuple[State, Record]:
            return tree_update(
                batch, i, advance(*setting, *tree_index((batch[0], times), i), step_budget)
            )

        records = blank_records(*setting, tree_index(states, 0), times.shape)
        return jax.lax.fori_loop(jnp.int32(0), count, one, (states, records))

    states, rows = _states(setting, leaves), jnp.arange(1, len(times) + 1, dtype=np.int32)
    count = jnp.where(times[:, 0] > 0, rows, 0).max()
    with vectorised(False):
        last, records = one_kernel(each_seed)
    return jax.tree.leaves(last), records


@jax.jit
@traced_once
def _findings(setting: Setting, leaves: Leaves) -> dict[str, Array]:
    return jax.vmap(partial(findings, setting[1]))(_states(setting, leaves))


class SequentialRunner(Runner):
    """One setting on the CPU. Several threads may use it at once.

    Its width depends on neither the seeds nor the horizon, so changing those compiles nothing.
    """

    window = WINDOW

    def __init__(self, setting: Setting, placement: Placement, state_bytes: int) -> None:
        setting = self._device_setting = jax.device_put(setting, placement.devices[0])
        self._bytes = state_bytes
        self.width = min(_MAX_BATCH, max(1, _BATCH_BYTES // state_bytes))
        # A batch of no steps compiles the programs.
        states = _start(setting, np.zeros(self.width, np.uint32))
        states = self._advance(setting, states, np.zeros((self.width, WINDOW), count_type()), 0)[0]
        self._has_findings = bool(jax.block_until_ready(_findings(setting, states)))

    def _setting(self, variants: np.ndarray) -> Setting:
        return self._device_setting

    def _start(self, setting: Setting, seeds: np.ndarray) -> Leaves:
        return _start(setting, seeds)

    def _advance(
        self, setting: Setting, states: Leaves, times: np.ndarray, step_budget: int
    ) -> tuple[Leaves, Record, Any]:
        states, records = _advance(setting, states, times, np.int32(step_budget))
        return states, records, None

    def _findings(self, setting: Setting, states: Leaves) -> dict[str, Array]:
        return _findings(setting, states) if self._has_findings else {}

    def _first_budget(self, n: int) -> tuple[int, float]:
        size = self._bytes * n
        return max(1, _FIRST_PIECE_BYTES // size), max(_PIECE_SECONDS, size / _BYTES_PER_SECOND)


class LeapingRunner(SequentialRunner):
    """The same within `wide()`, where a piece's budget is in cuts and not in steps."""

    def _advance(
        self, setting: Setting, states: Leaves, times: np.ndarray, step_budget: int
    ) -> tuple[Leaves, Record, Any]:
        return *super()._advance(setting, states, times, step_budget)[:2], min(step_budget, _CUTS)

    def _first_budget(self, n: int) -> tuple[int, float]:
        return _CUTS, super()._first_budget(n)[1]
