"""Problems whose Markov state is a few entries of a vector observation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import whole
from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.core.traits import Entries
from jaxrl_sel.core.world import Outcome
from jaxrl_sel.problems.hidden import RichObservations, hidden_world, known_problem
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.representations import bins, constant, features, product, subsets
from jaxrl_sel.representations.model import Representation
from jaxrl_sel.representations.readers import Constant, Features

_TABULATED = 6  # features are in the transition table, and any more are drawn separately
_FLIP = 0.2  # the probability that an irrelevant feature flips


def _is_markov(model: Representation) -> bool | None:
    if isinstance(model.machine, Features):
        return {2, 4} <= set(model.machine.indices.tolist())
    return False if isinstance(model.machine, Constant) else None


@pytree
class ExtraFeatures(RichObservations):
    """Shows the bits of `mdp`, and `extra` more that flip at random."""

    extra: int = static()

    def init(self, key: jax.Array) -> tuple[Any, Array]:
        state, observation = self.mdp.init(key)
        bits = jnp.zeros(self.extra, np.int32)
        return (state, bits), jnp.concatenate([observation, bits])

    def step_with_entries(
        self, state: Any, action: Array, key: jax.Array
    ) -> tuple[Any, Outcome, Entries]:
        hidden, outcome, entries = self.mdp.step_with_entries(state[0], action, key)
        # These bits are independent of the two words that `mdp` draws from the same key.
        draws = jax.random.bits(key, (self.extra + 2,), np.uint32)[2:]
        bits = state[1] ^ (draws < np.uint32(_FLIP * 2**32))
        observation = jnp.concatenate([outcome.observation, bits])
        return (hidden, bits), outcome._replace(observation=observation), entries

    def is_markov(self, model: Representation) -> bool | None:
        return _is_markov(model)


def feature_selection(n_features: int = 6, max_size: int = 2) -> Problem:
    """Makes a vector of bits of which only two matter, with g* = 0.82.

    The relevant features are u = f2 and v = f4. Rewards are Bernoulli: actions 0 and 1 have mean
    0.1 + 0.8u, and action 2 has mean 0.6. The next u is 1 with probability 0.9 if the action is
    u XOR v, and 0.1 if not. v flips with probability 0.3. f0 equals the new v with probability
    0.75, and each other feature flips with probability 0.2. All start at 0.

    Args:
      n_features: the length of the vector, at least 6.
      max_size: the candidates are the subsets of up to this many features. With 6 features, the
        full set is a candidate too.

    Returns:
      The problem, with its world, its candidates and its gain.

    Example:
      >>> problem = js.problems.feature_selection()
      >>> len(problem.models), problem.describe()["markov"]
      (23, ['features 2, 4', 'all features'])
    """
    n_features = whole("n_features", n_features, _TABULATED, 64)
    models = subsets(n_features, whole("max_size", max_size, 2, n_features))
    bits = np.arange(2**_TABULATED)[:, None] >> np.arange(_TABULATED) & 1
    now, next_bits, action = bits.T[:, :, None, None], bits.T, np.arange(3)[:, None]

    def likelihood(event: np.ndarray, probability: float | np.ndarray) -> np.ndarray:
        return np.where(event, probability, 1 - probability)

    probabilities = likelihood(next_bits[2] == 1, np.where(action == now[2] ^ now[4], 0.9, 0.1))
    probabilities = probabilities * likelihood(next_bits[0] == next_bits[4], 0.75)
    for i, flip in ((1, _FLIP), (3, _FLIP), (4, 0.3), (5, _FLIP)):
        probabilities *= likelihood(next_bits[i] != now[i], flip)
    rewards = np.where(action.T == 2, 0.6, 0.1 + 0.8 * bits[:, 2:3])
    successors = np.broadcast_to(np.arange(len(bits)), probabilities.shape)
    env: Any = hidden_world(f"{n_features} features", successors, probabilities, rewards, 0, bits)
    if n_features > _TABULATED:
        env = ExtraFeatures(env, n_features - _TABULATED)
    elif max_size < n_features:
        models.append(features(range(n_features), name="all features"))
    return known_problem(env, [(model, _is_markov(model)) for model in models])


def fishery(max_stock: int = 4, n_seasons: int = 12) -> Problem:
    """Makes a fishery in which overfishing pays for a while. By default g* = 0.814286.

    The observation is (stock, season), and the stock starts full. Rewards are Bernoulli.

    - Action 0 harvests. It has mean 0.95, and lowers the stock with probability 0.1.
    - Action 1 has mean 0.4, and leaves the stock as it is.
    - Action 2 rests and earns nothing. The stock grows with probability 0.6 if it is one short of
      full, 0.2 if it is two short, and otherwise 0.1.

    With no stock, actions 0 and 1 have mean 0.05, and resting restores one unit with probability
    0.05. The season advances by 1 or 2 at random, and affects nothing.

    The six candidates are a constant; whether any stock is left; the stock; the season; whether any
    is left, with the season; and the stock with the season. Those that hold the stock are Markov.

    Args:
      max_stock: the full stock, at least 2.
      n_seasons: the number of seasons, at least 3.

    Returns:
      The problem, with its world, its candidates and its gain.

    Example:
      >>> js.problems.fishery().describe()["markov"]
      ['stock', 'stock and season']
    """
    full, n_seasons = whole("max_stock", max_stock, 2, 1000), whole("n_seasons", n_seasons, 3, 1000)
    stock, season = np.divmod(np.arange((full + 1) * n_seasons), n_seasons)
    growth = np.select([stock == 0, stock == full - 1, stock == full - 2], [0.05, 0.6, 0.2], 0.1)
    change = np.column_stack([0.1 + 0 * stock, 0 * stock, growth])
    stocks = np.clip(stock[:, None, None] + [[-1, 0], [0, 0], [1, 0]], 0, full).repeat(2, -1)
    successors = stocks * n_seasons + (season[:, None, None] + [1, 2, 1, 2]) % n_seasons
    probabilities = np.dstack([change, 1 - change]).repeat(2, -1) / 2
    rewards = np.where(stock[:, None] > 0, [0.95, 0.4, 0], [0.05, 0.05, 0])
    observation = np.column_stack([stock, season])
    env = hidden_world("fishery", successors, probabilities, rewards, full * n_seasons, observation)
    any_left = bins([[1], []], "stock > 0")
    level, time = features(0, full + 1, "stock"), features(1, n_seasons, "season")
    models = [constant(), any_left, level, time, product(any_left, time), product(level, time)]
    return known_problem(env, [(model, j in (2, 5)) for j, model in enumerate(models)])
