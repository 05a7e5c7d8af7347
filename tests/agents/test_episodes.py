import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.agents import episodes, log_episodes
from jaxrl_sel.representations import lookup
from tests.support import small_programs, sweep

RIVER, KEY = js.envs.river_swim(6), js.key(0)


@js.core.pytree
class DoublingOrSeven:
    """Plays the least tried actions, until a count doubles or for 7 steps."""

    def init(self, spec):
        return None

    def plan(self, state, counts, key, t):
        rules = js.core.PairDoubling(counts.visits), js.core.StepBudget(7)
        return state, js.core.Plan(counts.visits.argmin(1), rules)


@js.core.pytree
class InTurn(js.selection.Selector):
    def choose(self, state, history, key, t):
        return state, js.selection.Turn(t // 10 % 2, (js.core.StepBudget(10),))


MODELS = [lookup(range(6)), lookup([50, 11, 10, 4, 3, 0], name="<b>&")]
SELECTOR = log_episodes(InTurn(MODELS, DoublingOrSeven()), 60)


def by_hand(steps, prefix=0):
    """Each episode's start, length and cause, from the steps of `DoublingOrSeven`."""
    visits, before, start, found = np.zeros((6, 2)), np.zeros((6, 2)), 0, []
    for t, pair in enumerate(np.array(steps[:2]).T, 1):
        visits[*pair] += 1
        fired = {"pair doubling": visits[*pair] >= 2 * before[*pair], "step budget": t - start == 7}
        fired = fired if t > prefix else {"random steps": t == prefix}
        if any(fired.values()) or t == len(steps.action):
            found.append((start, t - start, " + ".join(filter(fired.get, fired)) or "horizon"))
            before, start = visits.copy(), t
    return found


def rows(log, run=0):
    return [
        x[1:] for x in zip(log.run, log.start, log.length, log.cause, strict=True) if x[0] == run
    ]


@pytest.mark.parametrize("schedule", ["sequential", "batched"])
def test_the_log_is_what_the_rules_give_on_the_steps_of_the_unlogged_agent(schedule, tmp_path):
    agent = js.agents.after(20, DoublingOrSeven())
    with small_programs():
        results = sweep(RIVER, log_episodes(agent, 200), 500, 4, schedule=schedule)
    results.save(tmp_path / "logged.npz")
    log = episodes(js.load(tmp_path / "logged.npz"))
    for seed in range(4):
        assert rows(log, seed) == by_hand(js.trajectory(RIVER, agent, js.key(seed), 500), 20)
    assert len(set(log.cause)) == 5
    assert list(results.agents) == [agent.describe().label]
    assert f"{len(log)} episodes in 4 runs" in repr(log)


def test_a_selectors_episodes_have_its_models_and_a_full_log_says_so():
    run = js.simulate(RIVER, SELECTOR, KEY, 100)
    log = episodes(run)
    assert len(log) == run.episodes[-1]
    np.testing.assert_array_equal(log.model, log.start // 10 % 2)
    np.testing.assert_array_equal(np.bincount(log.model, log.length), run.diagnostics["played"][-1])
    turn_ended = ["turn's step budget" in cause for cause in log.cause]
    np.testing.assert_array_equal(turn_ended, (log.start + log.length) % 10 == 0)
    with pytest.warns(UserWarning, match="only the first 60 were kept; pass limit="):
        full = episodes(js.simulate(RIVER, SELECTOR, KEY, 1000))
    assert rows(full)[: len(log)] == rows(log)
    assert (len(full), full.length.min() > 0, "horizon" in full.cause) == (60, True, False)


def test_what_has_no_log_is_refused():
    for agent in (js.agents.q_learning(), log_episodes(DoublingOrSeven()), js.agents.ucrl2):
        with pytest.raises(TypeError, match="takes a planner or a selector"):
            log_episodes(agent)
    with pytest.raises(ValueError, match="limit is 0"):
        log_episodes(DoublingOrSeven(), 0)
    run = js.simulate(RIVER, js.agents.ucrl2(), KEY, 10)
    with pytest.raises(ValueError, match="this run has no log"):
        episodes(run)
    with pytest.raises(ValueError, match="leave out the label"):
        episodes(run, "UCRL2")
    with pytest.raises(TypeError, match="takes a Run or Results"):
        episodes(KEY)
