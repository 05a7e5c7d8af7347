"""Batches on the sequential schedule: a few seeds, one after another, on one thread."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, tree_index, tree_update
from jaxrl_sel.engine.checkpoints import WINDOW
from jaxrl_sel.engine.devices import Placement
from jaxrl_sel.engine.keys import key_of_seed
from jaxrl_sel.engine.runner import Runner, Setting
from jaxrl_sel.engine.sequential.advance import advance
from jaxrl_sel.engine.state import Record, State, blank_records, findings, start
from jaxrl_sel.ops.kernel import one_kernel
from jaxrl_sel.ops.vectorised import vectorised

_BATCH_BYTES = 2**20
_MAX_BATCH = 32
_PIECE_SECONDS = 0.2
_FIRST_PIECE_BYTES = 2**27  # at first each step may end an episode, and planning reads every table
_BYTES_PER_SECOND = 5e7  # each piece copies its states, so large ones get longer pieces


@jax.jit
def _start(setting: Setting, seeds: Array) -> State:
    with vectorised(False):
        return one_kernel(jax.lax.map, lambda seed: start(*setting, key_of_seed(seed)), seeds)


@partial(jax.jit, donate_argnames="states")
def _advance(
    setting: Setting, states: State, times: Array, step_budget: Array
) -> tuple[State, Record]:
    def each_seed() -> tuple[State, Record]:
        def one(i: Array, batch: tuple[State, Record]) -> tuple[State, Record]:
            return tree_update(
                batch, i, advance(*setting, *tree_index((batch[0], times), i), step_budget)
            )

        records = blank_records(*setting, tree_index(states, 0), times.shape)
        return jax.lax.fori_loop(jnp.int32(0), count, one, (states, records))

    rows = jnp.arange(1, len(times) + 1, dtype=np.int32)
    count = jnp.where(times[:, 0] > 0, rows, 0).max()
    with vectorised(False):
        return one_kernel(each_seed)


@jax.jit
def _findings(setting: Setting, states: State) -> dict[str, Array]:
    return jax.vmap(partial(findings, setting[1]))(states)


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
        states = self._advance(setting, states, np.zeros((self.width, WINDOW), np.int32), 0)[0]
        self._has_findings = bool(jax.block_until_ready(_findings(setting, states)))

    def _setting(self, variants: np.ndarray) -> Setting:
        return self._device_setting

    def _start(self, setting: Setting, seeds: np.ndarray) -> State:
        return _start(setting, seeds)

    def _advance(
        self, setting: Setting, states: State, times: np.ndarray, step_budget: int
    ) -> tuple[State, Record, None]:
        states, records = _advance(setting, states, times, np.int32(step_budget))
        return states, records, None

    def _findings(self, setting: Setting, states: State) -> dict[str, Array]:
        return _findings(setting, states) if self._has_findings else {}

    def _first_budget(self, n: int) -> tuple[int, float]:
        size = self._bytes * n
        return max(1, _FIRST_PIECE_BYTES // size), max(_PIECE_SECONDS, size / _BYTES_PER_SECOND)
