"""The exact test of whether a representation is Markov in a finite world.

It is Markov if the reward and its next state depend on the history only through its state and the
action. Its state must also tell which actions are available. Then no agent can do better than the
best policy of its MDP.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from jaxrl_sel.envs.action_sets import copied_pairs
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact.table import Table
from jaxrl_sel.representations.model import Representation
from jaxrl_sel.representations.reachable import Graph, explore

_ROUNDING = 1e-9


def induced_mdp(world: FiniteWorld, model: Representation) -> Table | None:
    """The MDP on the reachable states of `model`, in increasing order. None if it is not Markov."""
    graph = explore(world, model)
    _, firsts, states = np.unique(graph.indices, return_index=True, return_inverse=True)
    # Rewards are compared in float32, as agents see them. A large penalty can round them all to one
    # value there, so their means in the user's units are compared too.
    parameters = [graph.rewards, graph.means * (world.noise != "bernoulli")]
    if world.noise_scale is not None:
        parameters.append(np.asarray(world.noise_scale)[graph.states[graph.sources], graph.actions])
    rewards = _labels(*np.array(parameters, np.float32))
    outcomes = _labels(graph.actions, rewards, states[graph.targets])
    laws = sparse.csr_array((graph.probabilities, (graph.sources, outcomes)))

    # A law is the joint distribution of the reward and the model's next state, for each action.
    # Usually all the nodes of a model's state have one law, and any of them can stand for it.
    # If not, the model is Markov only if all the histories that lead to a state give one law.
    beliefs = sparse.csr_array(
        (np.ones(len(firsts)), firsts, np.arange(len(firsts) + 1)), (len(firsts), len(states))
    )
    if abs(laws - laws[firsts[states]]).max() > _ROUNDING:
        raw = graph.states if world.observations is None else world.observations[graph.states]
        observations = _labels(*np.reshape(raw, (len(states), -1)).T)
        known: dict[int, tuple[sparse.csr_array, sparse.csr_array]] = {}
        for belief in _spanning_beliefs(graph, observations, rewards):
            law = belief @ laws
            _, first_law = known.setdefault(states[belief.indices[0]], (belief, law))
            if abs(law - first_law).max() > _ROUNDING:
                return None
        beliefs = sparse.vstack([known[state][0] for state in range(len(firsts))], "csr")
    return _table(graph, states, beliefs, world.n_actions)


def _labels(*columns: np.ndarray) -> np.ndarray:
    """A number from 0 for each distinct row of `columns`."""
    labels = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, digits = np.unique(column, return_inverse=True)
        labels = np.unique(labels * len(values) + digits, return_inverse=True)[1]
    return labels


def _spanning_beliefs(
    graph: Graph, observations: np.ndarray, rewards: np.ndarray
) -> Iterator[sparse.csr_array]:
    """Distributions [1, N] of the node given some histories, which span those of all histories.

    A law is linear in the belief, so one that holds for these holds for all. There are at most N.

    Args:
      graph: the nodes and steps.
      observations: [N] a label for each node's observation.
      rewards: [E] a label for each step's reward.
    """
    signals = _labels(graph.actions, rewards, observations[graph.targets])
    steps = sparse.csr_array((graph.probabilities, (graph.sources, np.arange(len(signals)))))
    groups = _labels(observations, graph.indices)  # each belief's support lies within one group
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    bases = [np.zeros((0, len(nodes))) for nodes in members]
    queue: deque[tuple[np.ndarray, np.ndarray]] = deque()

    def branch(nodes: np.ndarray, weights: np.ndarray, by: np.ndarray) -> None:
        queue.extend((nodes[by == label], weights[by == label]) for label in np.unique(by))

    first = np.flatnonzero(graph.start)
    branch(first, graph.start[first], observations[first])
    while queue:
        nodes, weights = queue.popleft()
        group = groups[nodes[0]]
        local = np.bincount(members[group].searchsorted(nodes), weights, len(members[group]))
        new = local = local / local.sum()
        for _ in range(2):  # Gram-Schmidt, twice for precision
            new = new - bases[group] @ new @ bases[group]
        if (norm := np.linalg.norm(new)) > _ROUNDING:
            bases[group] = np.vstack([bases[group], new / norm])
            support = local.nonzero()[0]
            belief = sparse.csr_array(
                (local[support], members[group][support], [0, len(support)]), (1, len(observations))
            )
            yield belief
            onward = belief @ steps
            branch(graph.targets[onward.indices], onward.data, signals[onward.indices])


def _table(graph: Graph, states: np.ndarray, beliefs: sparse.csr_array, n_actions: int) -> Table:
    """The MDP whose state s behaves as the nodes do under `beliefs[s]`."""
    weights = beliefs.sum(0)[graph.sources] * graph.probabilities
    pairs, size = states[graph.sources] * n_actions + graph.actions, beliefs.shape[0]
    transitions = sparse.csr_array(
        (weights, (pairs, states[graph.targets])), (size * n_actions, size)
    )
    transitions.eliminate_zeros()
    rewards = np.bincount(pairs, weights * graph.means).reshape(size, n_actions)
    if not (available := np.diff(transitions.indptr).reshape(size, n_actions) > 0).all():
        copied = copied_pairs(available)
        transitions, rewards = transitions[copied], rewards.ravel()[copied].reshape(rewards.shape)
    return Table(transitions, rewards, np.bincount(states, graph.start))
