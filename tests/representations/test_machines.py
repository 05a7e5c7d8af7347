from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel import representations as r
from jaxrl_sel.core import Transition
from jaxrl_sel.representations.model_stack import Machines
from jaxrl_sel.representations.reachable import explore


def steps_of(observations):
    """The steps between `observations`, with actions 0, 1, 2 and rewards 0, 0.4, 0.8 in turn."""
    for t, (before, after) in enumerate(pairwise(observations)):
        yield Transition(before, t % 3, t % 3 * 0.4, after)


def states(model, observations):
    memory = model.init(observations[0])
    found = [model.index(memory)]
    for step in steps_of(observations):
        memory = model.update(memory, step)
        found.append(model.index(memory))
    return np.array(found).tolist()


PARITY = [[0, 1], [1, 0]]
BY_HAND = [
    (r.constant(), [5, 6], [0, 0]),
    (r.identity(3), [2, 0, 3], [2, 0, -1]),
    (r.lookup([2, 0, 2]), [0, 1, 2, 3, -1], [2, 0, 2, -1, -1]),
    (r.window(3, 10), [7, 1, 2, 3], [777, 771, 712, 123]),
    (r.window(0, 10), [7, 1], [0, 0]),
    (r.window(2, r.action(3, first=2)), [0] * 4, [8, 6, 1, 5]),
    (r.window(2, r.reward([0.3, 0.6])), [0] * 4, [0, 0, 1, 5]),
    (r.features([2, 0], [3, 2]), [[1, 9, 2], [0, 9, 1], [2, 0, 0]], [5, 2, -1]),
    (r.features([3]), [[1, 0, 1]], [-1]),
    (r.grid(4), [0.0, 0.25, 0.99, 1.0, -7.0, np.inf, np.nan], [0, 1, 3, 3, 0, 3, -1]),
    (r.grid([2, 1, 3], -1, [1, 1, 2]), [[0.5, 0.0, -0.5], [-0.5, 9.0, 1.5]], [3, 2]),
    (r.bins([0, 10]), [-1.0, 0.0, 9.0, 10.0], [0, 1, 1, 2]),
    (r.bins([[0.5], [1, 2]]), [[0.0, 1.5], [1.0, 2.5]], [1, 5]),
    (r.automaton(PARITY), [1, 0, 1, 1], [1, 1, 0, 1]),
    (r.automaton(PARITY, r.grid(2), start=1), [0.7, 0.2, 0.9], [0, 0, 1]),
    (r.product(r.identity(5), r.action(3)), [4, 1, 2, 7], [12, 3, 7, -1]),
    (r.window(2, r.product(r.grid(2), r.action(3))), [0.9, 0.1, 0.6], [21, 18, 4]),
    (r.function(lambda x: x.sum() % 2, 2), [[1, 2], [3, 3]], [1, 0]),
    (
        r.machine(lambda x: (x, 0), lambda m, s: (s.next_observation, m[0]), 9, max),
        [4, 2, 1],
        [4, 4, 2],
    ),
]


@pytest.mark.parametrize(
    ("model", "observations", "expected"), BY_HAND, ids=lambda x: getattr(x, "name", "")
)
def test_states_by_hand(model, observations, expected):
    assert states(model, observations) == expected


def test_the_families():
    assert [model.size for model in r.orders(3, 2)] == [1, 2, 4, 8]
    assert [model.size for model in r.subsets(3, 2, [2, 3, 5])] == [1, 2, 3, 5, 6, 10, 15]
    assert len(r.subsets(12, 2)) == 79
    assert [model.size for model in r.resolutions([2, 5], [0, 0], 1)] == [4, 25]


def test_machines_in_batches_keep_their_states_and_order():
    models = [r.window(2, 4), r.lookup([1, 0, 0, 2]), r.window(1, 4), r.constant(), r.window(3, 4)]
    machines, observations = Machines.of(models), [3, 1, 0, 2]
    assert machines.lengths == (3, 1, 1)
    memory = machines.init(observations[0])
    for step in steps_of(observations):
        memory = machines.update(memory, jax.tree.map(jnp.asarray, step))
    assert machines.index(memory).tolist() == [states(model, observations)[-1] for model in models]


USERS_WINDOW = r.machine(lambda x: 11 * x, lambda m, step: m % 10 * 10 + step.next_observation, 100)


@pytest.mark.parametrize("model", [r.window(2, 10), USERS_WINDOW], ids=["built in", "a user's"])
def test_only_neighbours_follow_each_other_in_a_river(model):
    graph = explore(js.envs.river_swim(10), model)
    assert set(graph.indices) == {i for i in range(100) if abs(i // 10 - i % 10) <= 1}
    assert graph.branching == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: r.window(30, 10), "the limit is 16,777,216"),
        (lambda: r.features(range(30)), "the limit is 16,777,216"),
        (lambda: r.product(*[r.grid(1000)] * 3), "1,000,000,000 states"),
        (lambda: r.subsets(100, 50), "models; the limit is"),
        (lambda: r.lookup([0, -1]), r"table\[1\] is -1"),
        (lambda: r.lookup([[0]]), "one state an observation"),
        (lambda: r.grid([2, 2], [0, 0, 0]), "lists of one length"),
        (lambda: r.grid(2, 1, 1), "above low"),
        (lambda: r.bins([2, 1]), "increasing"),
        (lambda: r.automaton([[0, 2], [1, 1]]), r"table\[0, 1\] is 2"),
        (lambda: r.automaton(PARITY, r.grid(3)), "2 columns, but '3 cells' has 3 states"),
        (lambda: r.product(), "at least one representation"),
        (lambda: js.problem(js.envs.river_swim(), []), "at least one representation"),
        (lambda: js.problem(js.envs.river_swim(), [r.function(abs, 4)]), "gave state 4.*size is 4"),
        (lambda: js.problem(js.envs.river_swim(), [r.function(jnp.sin, 4)]), "one integer"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
