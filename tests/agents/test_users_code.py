"""Users' agents, planners, sets and tables are read as they are meant, or refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.confidence import Estimate, laplace
from jaxrl_sel.core.agent_traits import agent_traits
from jaxrl_sel.counts.models import empty_model_counts
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.engine.state import shapes_of
from tests.support import counts_of, sweep

agents = js.agents
RIVER = js.envs.river_swim(6)
NAMES = """around graded view joint blockwise serial guesses_sizes reads_crowded_rows traits
describe diagnostics findings delta""".split()  # noqa: SIM905
Cluttered = js.core.pytree(
    type(
        "Cluttered",
        (),
        {"__annotations__": dict.fromkeys(NAMES, bool), **dict.fromkeys(NAMES, True)},
    )
)


@js.core.pytree
class Fixed(Cluttered):
    policy: np.ndarray = None
    notes: dict = None

    def init(self, spec):
        return ()

    def plan(self, state, counts, key, t):
        return state, js.core.Plan(self.policy, (js.core.StepBudget(10),), notes=self.notes)


@js.core.pytree
class Left(Cluttered):
    def init(self, spec, observation, key):
        return ()

    def plan(self, state, key, t):
        return state

    def act(self, state, observation, key):
        return jnp.int32(0)

    def update(self, state, step):
        return state, False


def traced(agent, env=RIVER):
    """The shapes of its state and of its records."""
    state, record = shapes_of(env, as_agent(agent, env))
    return state.agent, record.diagnostics


def test_fields_named_like_the_engines_own_mean_nothing():
    assert not any(agent_traits(Left()))
    assert set(traced(Left())[1]) == {"episodes", "stray_actions"}
    planner = Fixed(policy=np.ones(6, int))
    for agent in (planner, agents.on(js.representations.identity(6), planner)):
        assert traced(agent)[0].model_counts.joint is None
    assert js.core.descriptions.describe(planner).label == "Fixed"


def test_a_plain_class_keeps_its_memory_and_a_field_called_init_is_none():
    class Counting:
        def init(self, spec):
            return jnp.zeros(3, np.int32)

        def __call__(self, estimate, delta, memory):
            return laplace(estimate, delta), memory + 1

    class Forgetful:
        init = 1.0

        def __call__(self, estimate, delta):
            return laplace(estimate, delta)

    none, count = traced(agents.optimistic(Counting(), unpooled=Forgetful()))[0].planner.confidence
    assert (count.shape, none) == ((3,), None)


def test_the_printed_replan_test_leaves_the_bias_in_place():
    assert traced(agents.ucrl2(stopping="replan", as_published=True))[0].planner.bias.shape == (6,)


@pytest.mark.parametrize("name", ["regret", "episodes", "covered", "leader", "unconverged"])
def test_records_named_like_our_own_are_refused(name):
    class Noting(js.core.PerStep):
        init, act, update = Left.init, Left.act, Left.update

        def diagnostics(self, state, t):
            return {name: t}

    noting = js.core.pytree(Noting)()
    for agent in (noting, agents.after(3, noting), Fixed(policy=np.ones(6, int), notes={name: 1})):
        with pytest.raises(ValueError, match=f"gives '{name}', a name that results use"):
            traced(agent)


@pytest.mark.parametrize("policy", [np.full((6, 3), 0.5), np.full(6, 0.9), np.ones(5, int), 1])
def test_a_policy_must_have_an_integer_or_a_distribution_for_each_state(policy):
    planner = Fixed(policy=policy)
    for agent in (planner, agents.on(js.representations.identity(6), planner)):
        with pytest.raises(ValueError, match="policy must be 6 integers"):
            traced(agent)


def test_an_action_that_the_world_lacks_is_refused():
    assert js.simulate(RIVER, Fixed(policy=np.ones(6, int)), js.key(0), 20).status.ok
    for action in (-1, 2):
        with pytest.raises(ValueError, match="chose an action that is not"):
            js.simulate(RIVER, Fixed(policy=np.full(6, action)), js.key(0), 20)


def test_follow_takes_a_solved_policy_and_refuses_a_state_outside_the_model():
    policy = js.solve(RIVER).policy
    results = sweep(RIVER, agents.follow(js.representations.identity(6), policy), 500, 2)
    with pytest.raises(ValueError, match="gave a state outside its size"):
        sweep(RIVER, agents.follow(js.representations.identity(2), policy[:2]), 500, 2)
    assert all(np.abs(curve).max() < 1e-4 for curve in results.gap_regret.values())
    assert "a fixed policy" in str(results.summary())
    for wrong in (policy[:5], policy - 2, policy / 2):
        with pytest.raises(ValueError, match="policy"):
            agents.follow(js.representations.identity(6), wrong)


@pytest.mark.parametrize(
    ("count", "reward", "message"),
    [
        (0.9, 0, "transitions.* is 0.9"),
        (-1, 0, "transitions.* is -1"),
        (np.nan, 0, "transitions.* is nan"),
        (1, -0.5, "rewards.* is -0.5"),
        (1, 3, "rewards.* is 3"),
    ],
)
def test_counts_that_no_steps_could_give_are_refused(count, reward, message):
    with pytest.raises(ValueError, match=message):
        js.Counts.from_dense(np.full((2, 1, 2), count), np.full((2, 1), reward))


def test_fractional_counts_are_refused_under_jit_too():
    visits = jax.jit(lambda table: js.Counts.from_dense(table, np.ones((2, 1))).visits)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match=r"transitions.* is 0\.9"):
        visits(np.full((2, 1, 2), 0.9)).block_until_ready()
    np.testing.assert_array_equal(visits(np.full((2, 1, 2), 2.0)), 4)


def test_an_estimate_drops_the_axis_of_one_model_and_refuses_several():
    counts = counts_of(np.ones((3, 2, 3), int), np.ones((3, 2)))
    estimate = Estimate.of(jax.tree.map(lambda x: np.stack([x]), counts), 10)
    assert (estimate.visits.shape, estimate.n_states, estimate.n_groups) == ((3, 2), 3, 6)
    with pytest.raises(ValueError, match=r"leading axes \[2\]"):
        Estimate.of(jax.tree.map(lambda x: np.stack([x, x]), counts), 10)


@js.core.pytree
class Keeping(js.core.PairDoubling):
    own: Estimate


def test_a_stop_rule_and_the_counts_show_the_moves_of_a_crowded_state():
    table = np.eye(16)[(np.arange(16)[:, None] + [1, -1]) % 16]
    table[3] = 1 / 16
    env = js.envs.tabular(table, np.eye(16)[3])
    agent = agents.optimistic(
        laplace,
        rowwise=True,
        stopping=[lambda outlook: Keeping(0 * outlook.own.visits, outlook.own)],
    )
    moments = list(js.replay(env, agent, js.key(0), 100))
    moves = np.zeros((100, 16, 2, 16), int)
    for moment in moments:
        step = moment.step
        moves[moment.t, step.observation, step.action, step.next_observation] = 1
    last = moments[-1].state
    assert last.model_counts.counts(0).table.is_split
    assert moves[:, 3, :, 1:].any()
    np.testing.assert_array_equal(jax.jit(lambda s: s.counts.transitions)(last)[0], moves.sum(0))
    np.testing.assert_array_equal(last.plan.rules[0].own.transitions, moves[:-1].sum(0))


def test_a_table_too_large_to_be_dense_lists_the_likeliest_moves():
    @jax.jit
    def after(next_states):
        model_counts = empty_model_counts(
            (1, 5000, 1), 2, binary=True, crowded=np.array([0], np.int32)
        )
        steps = js.core.Transition(
            0 * next_states[:, None], 0 * next_states, 0.0 * next_states, next_states[:, None]
        )
        counts = model_counts.record_block(steps, next_states >= 0).counts(0).in_one_table()
        return counts.visits[0, 0], counts.successors[0, 0], counts.transitions[0, 0]

    found = after(np.array([7, 9, 9, 8, 9, 7], np.int32))
    assert [x.tolist() for x in found] == [6, [9, 7], [3, 2]]


@pytest.mark.parametrize("unpaid", [-1e12, -1e9, 1e9])
def test_a_large_unpaid_reward_merges_no_classes(unpaid):
    cycle = np.eye(2)[::-1, None].repeat(2, 1)
    truth = js.equivalence.of(js.envs.tabular(cycle, [[0.3, unpaid], [0.8, unpaid]]))
    assert truth.n_classes == 3
    assert truth.classes[0, 0] != truth.classes[1, 0]
