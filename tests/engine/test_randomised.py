"""Plans whose policy is a table of probabilities."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from tests.support import assert_schedules_agree

ENV = js.envs.garnet(4, 3, 4)
POLICY = np.array([[0.2, 0.3, 0.5], [0, 1, 0], [0.9, 0, 0.1], [0.5, 0.5, 0]], np.float32)


@js.core.pytree
class Fixed:
    policy: np.ndarray

    def init(self, spec):
        return None

    def plan(self, state, counts, key, t):
        return state, js.core.Plan(jnp.asarray(self.policy), (js.core.StepBudget(1000),))


@pytest.mark.parametrize("seen", [False, True], ids=["alone", "on a representation"])
def test_actions_have_the_plans_probabilities(seen):
    agent = Fixed(POLICY)
    agent = js.agents.on(js.representations.identity(4), agent) if seen else agent
    run = js.simulate(ENV, agent, js.key(0), 100_000)
    visits = np.asarray(run.final_state.agent.counts.visits[0])
    n = visits.sum(1, keepdims=True)
    assert n.min() > 5000
    assert (np.abs(visits - n * POLICY) <= 4.5 * np.sqrt(n * POLICY * (1 - POLICY))).all()


def test_both_schedules_give_the_same_runs():
    js.check_agent(Fixed(POLICY), ENV)
    assert_schedules_agree(ENV, js.agents.on(js.representations.identity(4), Fixed(POLICY)), 2000)


@pytest.mark.parametrize("row", [[0.2, 0.3, 0.4], [-0.5, 1, 0.5], [np.nan, 0, 1], [0, 0, 0]])
def test_a_row_that_is_no_distribution_is_refused(row):
    with pytest.raises(ValueError, match="negative or did not sum to 1"):
        js.simulate(ENV, Fixed(np.float32([*POLICY[:3], row])), js.key(0), 100_000)
