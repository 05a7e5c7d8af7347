"""The worlds with hidden state from which the built-in problems are made."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.core.traits import Declared, Entries, WorldTraits
from jaxrl_sel.core.world import Outcome, Spec, World
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact.table import Table, sparse_rows
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.representations.model import Representation


def hidden_world(
    name: str,
    successors: Int[np.ndarray, "S A K"],
    probabilities: ArrayLike,
    rewards: ArrayLike,
    start: int,
    observations: ArrayLike,
) -> FiniteWorld:
    """Makes a world with Bernoulli rewards whose history determines its state, so g* is known.

    Args:
      name: its name in titles and tables.
      successors: each pair's next states.
      probabilities: their probabilities, broadcast to the same shape.
      rewards: the mean rewards, broadcast to [S, A].
      start: the first state.
      observations: the integer, or the vector of integers, that each state shows.

    Returns:
      The solved world.
    """
    means = np.broadcast_to(rewards, successors.shape[:2]).astype(float)
    first = (np.arange(len(means)) == start).astype(float)
    table = Table(sparse_rows(successors, np.asarray(probabilities, float)), means, first)
    return finite_world(table, name, "bernoulli", observations=np.asarray(observations, np.int32))


def known_problem(env: World, verdicts: Sequence[tuple[Representation, bool | None]]) -> Problem:
    """A problem whose models are known to be Markov or not, so that no test is run."""
    models, markov = zip(*verdicts, strict=True)
    return Problem(env, models, env.gain, markov)


@pytree
class RichObservations(Declared):
    """A world that runs on a finite `mdp`, with more observations than a table could hold."""

    mdp: FiniteWorld

    @property
    def traits(self) -> WorldTraits:
        return WorldTraits(
            binary_rewards=True, accounts=self.mdp.accounts, step=self.step_with_entries
        )

    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Outcome]:
        return self.step_with_entries(state, action, key)[:2]

    def step_with_entries(
        self, state: Any, action: Array, key: jax.Array
    ) -> tuple[Any, Outcome, Entries]:
        """`step`, and what it adds to the totals of `mdp`."""
        raise NotImplementedError

    @property
    def spec(self) -> Spec:
        return Spec(0, self.mdp.n_actions, 0)

    @property
    def gain(self) -> float | None:
        return self.mdp.gain

    @property
    def gap_scale(self) -> Number:
        return self.mdp.gap_scale

    def table(self) -> Table:
        """The hidden MDP, which has the same gain."""
        return self.mdp.table()

    def describe(self) -> dict[str, Any]:
        return self.mdp.describe()
