"""Textbook problems of operations research: admitting customers, and managing a forest."""

import numpy as np
from scipy import sparse, special

from jaxrl_sel._util.checks import fixed_fraction, flag, non_negative, whole
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld
from jaxrl_sel.envs.inputs import start_of
from jaxrl_sel.exact.table import Table, sparse_rows

_MAX_SERVERS = 100


def access_control(
    n_servers: int = 10, *, release: float = 0.06, accept_first: bool = False, noise: str = "none"
) -> FiniteWorld:
    """Makes the access-control queue, in which servers should be kept for valuable customers.

    At each step a customer arrives, whose priority is 1, 2, 4 or 8, equally often. State 4f + i has
    f free servers and a customer of priority 2ⁱ, and all servers are free at the start. Action 0
    rejects the customer, and action 1 accepts. First each busy server may become free. Then
    accepting, if a server is free, occupies it and earns the priority.

    The task is due to Sutton and Barto. The source is abhisheknaik96/average-reward-methods. There,
    accepting with f = 0 earns the priority only if a server becomes free in time. Here it earns the
    mean of that reward, which leaves the gain of every policy the same.

    Args:
      n_servers: the number of servers, at most 100.
      release: the probability that a busy server becomes free in a step.
      accept_first: whether to reverse the order. Accepting then needs f > 0, and the server that it
        occupies may become free in the same step.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.access_control()
      >>> print(env, f"{env.gain:.3f}")
      <access control: 44 states, 2 actions> 2.743
    """
    n_servers = whole("n_servers", n_servers, 1, _MAX_SERVERS)
    release = fixed_fraction("release", release)

    # Two matrices over the number of free servers, one for each half of a step.
    free = np.arange(n_servers + 1)
    busy, freed = n_servers - free, np.maximum(free - free[:, None], 0)
    ways = special.binom(busy[:, None], freed)
    releasing = np.triu(ways * release**freed * (1 - release) ** busy)
    occupying = np.eye(n_servers + 1)[np.maximum(free - 1, 0)]
    if flag("accept_first", accept_first):
        accepting, served = occupying @ releasing, free > 0
    else:
        accepting, served = releasing @ occupying, 1 - releasing[:, 0]

    priorities, arrivals = np.array([1.0, 2, 4, 8]), np.full(4, 1 / 4)
    transitions = np.kron(np.stack([releasing, accepting], 1).repeat(4, 0), arrivals)
    rewards = np.outer(np.kron(served, priorities), [0, 1])
    rows = sparse.csr_array(transitions.reshape(rewards.size, -1))
    table = Table(rows, rewards, np.kron(free == n_servers, arrivals))
    parameters = {"release": release, "accept_first": accept_first}
    return finite_world(table, "access control", noise, parameters)


def forest(
    n_states: int = 3,
    *,
    fire: float = 0.1,
    wait_reward: float = 4.0,
    cut_reward: float = 2.0,
    noise: str = "none",
) -> FiniteWorld:
    """Makes the forest, which earns most when it is old, but may burn before then.

    The state is the forest's age, which starts at 0. Action 0 waits: the age rises by 1, up to
    S - 1, unless a fire sets it to 0. Action 1 cuts the forest, which sets the age to 0, and earns
    1 at ages from 1 to S - 2.

    The source is `mdptoolbox.example.forest` in sawcordwell/pymdptoolbox.

    Args:
      n_states: the number of ages, S.
      fire: the probability of a fire while waiting.
      wait_reward: the reward for waiting at the oldest age.
      cut_reward: the reward for cutting at the oldest age.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.forest(3)
      >>> print(env, f"{env.gain:.3f}")
      <forest-3: 3 states, 2 actions> 3.240
    """
    n_states, fire = whole("n_states", n_states, 2, MAX_STATES), fixed_fraction("fire", fire)
    oldest = {"wait_reward": wait_reward, "cut_reward": cut_reward}
    oldest = {name: non_negative(name, value) for name, value in oldest.items()}
    successors, rewards = np.zeros((n_states, 2, 2), int), np.zeros((n_states, 2))
    successors[:, 0, 0] = np.minimum(np.arange(n_states) + 1, n_states - 1)
    rewards[1:, 1], rewards[-1] = 1, (wait_reward, cut_reward)
    rows = sparse_rows(successors, np.array([1 - fire, fire]))
    table = Table(rows, rewards, start_of(0, n_states))
    return finite_world(table, f"forest-{n_states}", noise, {"fire": fire, **oldest})
