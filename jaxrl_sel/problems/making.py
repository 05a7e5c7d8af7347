"""What the built-in problems are made with."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.core.traits import Declared, Entries, WorldTraits
from jaxrl_sel.core.world import Outcome, Spec
from jaxrl_sel.envs.finite import FiniteWorld, finite_world
from jaxrl_sel.exact.table import Table, sparse_rows
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.representations.model import Representation


def hidden_world(
    name: str, successors: np.ndarray, chances: Any, rewards: Any, start: int, observations: Any
) -> FiniteWorld:
    """A world with Bernoulli rewards whose state can be told from its history, so its g* is known.

    Args:
      name: for titles and tables.
      successors: [S, A, K] next states.
      chances: their probabilities, broadcast to that shape.
      rewards: means, broadcast to [S, A].
      start: the first state.
      observations: [S] or [S, D] whole numbers.
    """
    means = np.broadcast_to(rewards, successors.shape[:2]).astype(float)
    first = (np.arange(len(means)) == start).astype(float)
    table = Table(sparse_rows(successors, np.asarray(chances, float)), means, first)
    return finite_world(table, name, "bernoulli", observations=np.asarray(observations, np.int32))


def known_problem(env: Any, verdicts: Sequence[tuple[Representation, bool | None]]) -> Problem:
    """A problem whose models are known to be Markov or not, which spares the test."""
    models, markov = zip(*verdicts, strict=True)
    return Problem(env, models, env.gain, markov)


@pytree
class Disguised(Declared):
    """A world that runs on a finite `core`, but shows more than a table could hold."""

    core: FiniteWorld

    @property
    def traits(self) -> WorldTraits:
        return WorldTraits(
            binary_rewards=True, accounts=self.core.accounts, step=self.step_with_entries
        )

    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Outcome]:
        return self.step_with_entries(state, action, key)[:2]

    def step_with_entries(
        self, state: Any, action: Array, key: jax.Array
    ) -> tuple[Any, Outcome, Entries]:
        """`step`, and the core's entries."""
        raise NotImplementedError

    @property
    def spec(self) -> Spec:
        return Spec(0, self.core.n_actions, 0)

    @property
    def gain(self) -> Number:
        return self.core.gain

    @property
    def gap_scale(self) -> Number:
        return self.core.gap_scale

    def table(self) -> Table:
        """The core's MDP, which has the same gain."""
        return self.core.table()

    def describe(self) -> dict[str, Any]:
        return self.core.describe()
