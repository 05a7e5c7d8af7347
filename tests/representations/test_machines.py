from itertools import pairwise

import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core import Transition
from jaxrl_sel.representations import lookup, window
from jaxrl_sel.representations.reachable import reachable


def states(model, observations):
    memory = model.init(observations[0])
    yield model.index(memory)
    for before, after in pairwise(observations):
        memory = model.update(memory, Transition(before, 0, 0.0, after))
        yield model.index(memory)


def test_states_by_hand():
    assert list(states(window(3, 10), [7, 1, 2, 3])) == [777, 771, 712, 123]
    assert list(states(window(0, 10), [7, 1])) == [0, 0]
    assert list(states(lookup([2, 0, 2]), [0, 1, 2])) == [2, 0, 2]


def test_only_neighbours_follow_each_other_in_a_river():
    found = reachable(js.envs.river_swim(10), window(2, 10))
    assert [abs(i // 10 - i % 10) <= 1 for i in range(100)] == found.mask.tolist()
    assert found.branching == 3


def test_the_markov_order_problem():
    problem = js.problems.markov_order()
    assert problem.env.gain == pytest.approx(0.74, abs=1e-10)
    assert [model.size for model in problem.models] == (2 ** np.arange(8)).tolist()
    assert problem.markov == (False,) * 3 + (True,) * 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: window(30, 10), "the limit is"),
        (lambda: lookup([0, -1]), r"table\[1\] is -1"),
        (lambda: lookup([[0]]), "one state an observation"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
