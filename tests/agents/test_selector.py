"""Selectors that users write, with public names only."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core import PairDoubling, RewardTest, StepBudget, Tally, pytree
from jaxrl_sel.core.internal.tallies import has_fired
from tests.support import only, small_programs, sweep

Selector, Turn = js.selection.Selector, js.selection.Turn
PROBLEM = js.problems.markov_order(2, 3)  # models 2 and 3 are Markov
UCRL2 = js.agents.ucrl2()
BUDGET = (StepBudget(10),)


@pytree
class ExploreThenCommit(Selector):
    trial: int = 1000

    def init(self, spec):
        return jnp.zeros(len(self.models))

    def choose(self, rewards, history, key, t):
        rewards = rewards.at[history.last_model].add(history.last_reward)
        exploring = t < self.trial * len(self.models)
        model = jnp.where(exploring, t // self.trial, rewards.argmax())
        steps = jnp.where(exploring, self.trial, 2**31 - 1)
        return rewards, Turn(model, (StepBudget(steps),))


@pytree
class Constant:
    """Plays action 0 in episodes of three steps, and notes what it was given."""

    def init(self, spec):
        return jnp.int32(0)

    def plan(self, plans, counts, key, t):
        notes = {"seen": counts.visits.sum(), "clock": t, "plans": plans}
        policy = jnp.zeros(len(counts.visits), int)
        return plans + 1, js.core.Plan(policy, (StepBudget(3),), notes=notes)


def selector_with(base=UCRL2, models=PROBLEM.models, **methods):
    methods = {"choose": lambda _, state, *__: (state, Turn(0, BUDGET)), **methods}
    return pytree(type("Mine", (Selector,), methods))(models, base)


def choosing(turn):
    return {"choose": lambda _, state, *__: (state, turn)}


def test_explore_then_commit_has_a_label_diagnostics_a_picture_and_a_policy():
    agent = ExploreThenCommit(PROBLEM.models, UCRL2, 3000)
    results = sweep(PROBLEM, agent, 20_000, 3)
    assert list(results.agents) == [f"ExploreThenCommit over {UCRL2.describe().label}"]
    runs = only(results.agents)
    assert runs.description.settings["trial"] == 3000
    leaders = runs.curves["leader"][:, -1]
    assert (leaders >= 2).all()
    np.testing.assert_array_equal(runs.curves["played"][:, -1], 3000 + 8000 * np.eye(4)[leaders])
    assert (runs.curves["episodes"][:, -1] > 20).all()  # so each turn spanned many
    assert results.policy().model in leaders
    names = {text.get_text() for text in js.pictures.shares(results).get_legend().get_texts()}
    assert "last 2 observations (Markov)" in names


@pytest.mark.parametrize(("schedule", "restart"), [("sequential", True), ("batched", False)])
def test_a_turn_outlasts_episodes_and_a_restart_forgets_all_before_it(schedule, restart):
    def choose(self, turns, history, key, t):
        notes = {"last_steps": history.last_steps, "asked": history.plan(1, key).notes["seen"]}
        return turns + 1, Turn(turns % 2, BUDGET, 3, notes, self.base if restart else None)

    agent = selector_with(Constant(), init=lambda *_: 0, choose=choose)
    with small_programs():
        run = js.simulate(PROBLEM, agent, js.key(0), 40, checkpoints=40, schedule=schedule)
    turn, step = np.divmod(np.arange(40), 10)
    episode = step // 3  # of 3, 3, 3 and 1 steps
    clock = 3 * episode + 10 * turn * (not restart)
    expected = {
        "model": turn % 2,
        "leader": 3,
        "last_steps": 10 * (turn > 0),
        "asked": 10 * turn,
        "seen": clock,
        "clock": clock,
        "plans": episode + 4 * (turn // 2) * (not restart),
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(run.diagnostics[name], values, name)
    assert run.final_state.agent.planner.selector == 4


def test_a_rule_has_fired_only_on_a_group_that_the_episode_added_to():
    rule = PairDoubling(np.int32([[0, 2]]))
    before = rule.start()  # the first pair is at its limit from the start
    counts = ([0, -1], [0, 0], [1, -2])
    assert [has_fired(rule, before, Tally(np.int32(x))) for x in counts] == [False, True, True]
    test = RewardTest(0.5, 3)
    tallies = [Tally(np.int32([4]), js.core.Sum.of(np.float32([x]))) for x in (1, 2)]
    assert [has_fired(test, test.start(), tally) for tally in tallies] == [True, False]


def test_a_setting_named_like_the_base_learners_hides_neither():
    agent = selector_with(__annotations__={"delta": float}, delta=0.5)
    settings = agent.describe().settings
    assert (settings["delta"], settings["base_delta"]) == (0.5, 0.05)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"choose": lambda *_: Turn(0, BUDGET)}, r"must give \(state, js.selection.Turn\)"),
        ({"choose": lambda _, s, h, k, t: (s, Turn(1 if t else 0, ()))}, "choose needs the value"),
        ({"init": lambda *_: 0.0, "choose": lambda *_: (0, Turn(0, ()))}, "choose changes state"),
        (choosing(Turn(0.5, BUDGET)), "model must be one integer, not float32"),
        (choosing(Turn(0, BUDGET, np.arange(2))), r"leader must be one integer, not int32\[2\]"),
        (choosing(Turn(0, StepBudget(10))), "rules must be a tuple of stop rules"),
        (choosing(Turn(0, BUDGET, restart=True)), "restart must be the planner"),
        (choosing(Turn(0, BUDGET, notes={"played": 1})), "gives 'played', a name that results"),
        (
            {"revise": lambda _, s, turn, h: (s, dataclasses.replace(turn, rules=()))},
            "revise changes the structure of the turn",
        ),
    ],
)
def test_a_selectors_faults_are_named(methods, message):
    with pytest.raises(ValueError, match=message):
        js.check_agent(selector_with(Constant(), **methods), PROBLEM)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"base": js.agents.uniform()}, "must be a planner"),
        ({"base": js.agents.ucrl2}, r"such as ucrl2\(\), not ucrl2"),
        ({"models": [3]}, "not a representation"),
    ],
)
def test_the_base_learner_and_the_models_are_checked(parts, message):
    agent = selector_with(**parts)
    for use in (
        agent.describe,
        lambda: js.check_agent(agent, PROBLEM),
        lambda: js.simulate(PROBLEM, agent, js.key(0), 10),
    ):
        with pytest.raises(TypeError, match=message):
            use()


def test_a_model_that_does_not_exist_is_refused_even_if_it_is_chosen_only_once():
    def choose(self, state, history, key, t):
        return state, Turn(jnp.where(t == 10, 4, 0), BUDGET)

    agent = selector_with(Constant(), choose=choose)
    with pytest.raises(ValueError, match="choose gave the model 4; it must be from 0 to 3"):
        js.check_agent(agent, PROBLEM)
    with pytest.raises(ValueError, match=r"js\.check_agent\(agent, env\) can name it"):
        js.simulate(PROBLEM, agent, js.key(0), 100)


def test_its_state_keeps_32_bits_under_x64():
    agent = ExploreThenCommit(PROBLEM.models, UCRL2)
    with jax.enable_x64(True):
        run = jax.eval_shape(lambda key: js.simulate(PROBLEM, agent, key, 10), js.key(0))
    assert run.final_state.agent.planner.selector.dtype == np.float32
