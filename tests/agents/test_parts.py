"""Composed sets and solvers, as parts of the optimistic planner. Only two tests compile."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from experiments.own_sets import sorting_set
from jaxrl_sel.confidence import Bounds, Estimate, Intersection, Pooled, Rowwise, Tight, laplace
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.engine.state import shapes_of
from jaxrl_sel.planning import Audited, Evi, LazyEvi, Solved

optimistic = js.agents.optimistic
RIVER = js.envs.river_swim(6)
POOLING = js.equivalence.known_pooling(np.tile([0, 1], (6, 1)))
COUNTS = js.Counts.from_dense(np.ones((6, 2, 6), int), np.zeros((6, 2)))
_TABLE = np.eye(16)[(np.arange(16)[:, None] + [1, -1]) % 16]
_TABLE[3] = 1 / 16
CROWDED = js.envs.tabular(_TABLE, np.eye(16)[0])


def traced(agent, env=RIVER, coverage=False):
    state, record = shapes_of(env, as_agent(agent, env, coverage))
    return state.agent, record.diagnostics


@pytest.mark.parametrize(
    ("keywords", "confidence", "solver"),
    [
        ({"rowwise": True}, Rowwise(laplace), LazyEvi()),
        ({"pooling": POOLING}, Pooled(laplace, POOLING), Evi()),
        ({"unpooled": Tight()}, Intersection(Tight(), laplace), None),
        ({"unpooled": Tight(), "audit": True}, Tight(), Audited(laplace)),
    ],
)
def test_a_keyword_is_short_for_a_composed_part(keywords, confidence, solver):
    short, composed = optimistic(laplace, **keywords), optimistic(confidence, solver=solver)
    assert jax.tree.structure(short) == jax.tree.structure(composed)
    assert composed.describe() == short.describe()
    assert keywords.keys() <= composed.describe().settings.keys()


def test_an_intersection_splits_delta_and_takes_the_smaller_bounds():
    deltas = {}

    def flat(name, reward, ahead):
        def confidence(estimate, delta):
            deltas[name] = delta
            return Bounds(np.full((6, 2), reward), lambda bias: np.full((6, 2), ahead))

        return confidence

    def pooling(estimate, delta, key):
        deltas["pooling"] = delta
        return estimate

    inner = Intersection(flat("b", 0.25, 4.0), Pooled(flat("c", 0.75, 2.0), pooling))
    both = Intersection(flat("a", 0.5, 3.0), inner)
    values = jax.jit(lambda bias: both(Estimate.of(COUNTS, 1), 0.08).backup(bias))(np.zeros(6))
    assert deltas == {"a": 0.04, "b": 0.02, "c": 0.02, "pooling": 0.08}
    np.testing.assert_array_equal(values, 2.25)


class Alternating:
    """A plain class with a memory. It prefers each action in turn."""

    def init(self, spec):
        return jnp.int32(0)

    def __call__(self, problem):
        values = jnp.tile(jnp.arange(2) == problem.memory % 2, (6, 1))
        solution = problem.evi(lambda bias: values)
        return Solved(solution, problem.region.build(), problem.memory + 1, {"n": problem.memory})


def test_a_users_solver_chooses_the_policy_and_keeps_its_memory_and_notes():
    agent = optimistic(laplace, solver=Alternating(), ties="first")
    state, plan_with = agent.init(RIVER.spec), jax.jit(agent.plan)
    for n in range(3):
        state, plan = plan_with(state, COUNTS, js.key(0), 10)
        assert (plan.policy.tolist(), plan.notes["n"]) == ([n % 2] * 6, n)
    assert agent.describe().settings["solver"] == "Alternating"


@pytest.mark.parametrize(
    ("confidence", "solver", "message"),
    [
        (laplace, LazyEvi(), "LazyEvi needs a Rowwise set"),
        (Rowwise(Pooled(laplace, POOLING)), None, "a pooled set is not rowwise"),
        (laplace, "evi", "cannot be called"),
        (laplace, lambda problem: Evi()(problem).solution, "must give a js.planning.Solved"),
        (laplace, lambda problem: Evi()(problem)._replace(notes={"regret": 0}), "gives 'regret'"),
    ],
)
def test_parts_that_do_not_fit_are_refused(confidence, solver, message):
    with pytest.raises((TypeError, ValueError), match=message):
        traced(optimistic(confidence, solver=solver))


@pytest.mark.parametrize(
    ("confidence", "solver", "split"),
    [
        (Rowwise(laplace), None, True),
        (Intersection(Rowwise(laplace), Rowwise(Tight())), None, True),
        (Intersection(Rowwise(laplace), Tight()), None, False),
        (Rowwise(laplace), Audited(Pooled(laplace, POOLING)), False),
        (Rowwise(laplace), Audited(Pooled(laplace, POOLING, allow_truncated=True)), True),
        (Rowwise(laplace), Alternating(), False),
    ],
)
def test_rows_are_split_only_if_every_part_allows_it(confidence, solver, split):
    spec = as_agent(optimistic(confidence, solver=solver), CROWDED).state_map.spec
    assert spec.branching == (1 if split else 16)


def test_a_composed_set_with_a_plain_maximum_has_coverage_but_no_replan_test():
    confidence = Intersection(laplace, sorting_set)
    assert "covered" in traced(optimistic(confidence), coverage=True)[1]
    with pytest.raises(TypeError, match="the replan test needs the optimistic transitions"):
        traced(optimistic(confidence, stopping=[js.agents.replan_test]))
