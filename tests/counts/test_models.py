import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core import Transition
from jaxrl_sel.counts.models import empty_model_counts

S, A, STEPS = 12, 2, 2000


@pytest.mark.parametrize("branching", [3, 12], ids=["sparse", "dense"])
@pytest.mark.parametrize("kind", ["any", "binary", "fixed"])
def test_counts_are_those_of_numpy(kind, branching):
    rng = np.random.default_rng(0)
    states, actions = rng.integers(S - 1, size=STEPS), rng.integers(A, size=STEPS)
    following, fixed = (states + rng.integers(branching, size=STEPS)) % S, rng.random((S, A))
    rewards = {
        "any": rng.random(STEPS),
        "binary": rng.integers(2, size=STEPS),
        "fixed": fixed[states, actions],
    }[kind].astype(np.float32)
    model_counts = empty_model_counts(
        (1, S, A), branching, binary=kind == "binary", fixed=fixed if kind == "fixed" else None
    )
    steps = Transition(states[:, None], actions, rewards, following[:, None])
    model_counts, _ = jax.lax.scan(
        lambda model_counts, step: (model_counts.record(step), None), model_counts, steps
    )

    counts = jax.tree.map(np.asarray, model_counts.counts(0))
    expected, found = np.zeros((2, S, A, S))
    np.add.at(expected, (states, actions, following), 1)
    slots = np.arange(S) if counts.successors is None else counts.successors
    np.add.at(found, (*np.indices((S, A, 1))[:2], slots), counts.transitions)
    np.testing.assert_array_equal(found, expected)
    for power, total in ((1, counts.rewards), (2, counts.squares)):
        expected = np.bincount(states * A + actions, rewards**power, S * A).reshape(S, A)
        np.testing.assert_allclose(total.precise_value(), expected, 1e-4)  # the last state shows 0
    assert model_counts.overflowed == 0


def test_a_table_past_the_limit_is_refused_before_it_is_made():
    with pytest.raises(ValueError, match="the limit is 134,217,728"):
        empty_model_counts((1, 10**6, 10), 10**6, binary=True, fixed=None)


def test_a_vast_table_keeps_its_visits():
    run = js.simulate(js.envs.garnet(520, 4, 40), js.agents.ucrl2(), js.key(0), 3000)
    counts = run.final_state.agent.counts
    assert counts.totals.sum() == 3000
    np.testing.assert_array_equal(counts.totals, counts.transitions.sum(-1))
