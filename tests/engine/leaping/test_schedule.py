"""The leaping schedule against the sequential one, and against what is known exactly."""

from functools import cache
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_sel as js
from jaxrl_sel.engine.checkpoints import checkpoint_times
from jaxrl_sel.engine.leaping import episode
from jaxrl_sel.sweeping import leaping_hint
from tests.support import assert_same_runs, only, sweep

pytestmark = [pytest.mark.optimised, pytest.mark.filterwarnings("ignore:.*(a trap|is transient)")]

HORIZON, SEEDS = 10**5, 300
LEVEL = 1e-5  # for each of some 200 comparisons
LONG = 10**18
REWARDS = np.array([[0.1, 0.3], [0.9, 0.2], [0.5, 0.6], [0.0, 1.0]])
MOVES = {  # for each state, two next states and the chance of the second under each action
    "periodic": [(1, 3, 0.3, 0.6), (0, 2, 0.5, 0.1), (1, 3, 0.8, 0.4), (0, 2, 0.2, 0.7)],
    "slow": [(0, 1, 0.5, 0.3), (0, 2, 1e-3, 4e-4), (3, 0, 3e-4, 1e-3), (3, 2, 0.4, 0.8)],
    "multichain": [(1, 2, 0.5, 0.7), (1, 1, 0, 0), (2, 3, 0.3, 0.6), (2, 3, 0.5, 0.2)],
    "transient": [(0, 1, 0.6, 0.2), (0, 2, 1e-4, 3e-4), (2, 3, 0.3, 0.6), (2, 3, 0.5, 0.2)],
    "nearly spent": [(0, 1, 0.5, 0.3), (0, 2, 0.4, 0.7), (0, 3, 2e-4, 5e-4), (3, 0, 0.5, 0.9)],
}


@cache
def world(name, noise="none", **options):
    P = np.zeros((4, 2, 4))
    for state, (first, second, *chances) in enumerate(MOVES[name]):
        P[state, :, first] += 1 - np.array(chances)
        P[state, :, second] += chances
    return js.envs.tabular(P, REWARDS, noise=noise, **options)


@js.core.pytree
class Doubling:
    """A user's rule, in 32 bits, which the engine knows only by its methods."""

    visits: jax.Array

    def start(self):
        return js.core.Tally(jnp.zeros(self.visits.size, np.int32))

    def group(self, step):
        return step.observation * 2 + step.action

    def fires(self, group, count, total):
        return count >= self.visits.ravel()[group]


@js.core.pytree
class LeastTried:
    """It notes whether each episode ended on the very step that doubled one pair's visits."""

    rule: type = js.core.static(default=js.core.PairDoubling)
    mixing: float | None = None

    def init(self, spec):
        return jnp.zeros((spec.capacity, 2), np.int32), jnp.int32(0)

    def plan(self, state, counts, key, t):
        before, missed = state
        excess = counts.visits - before - jnp.maximum(before, 1)
        missed += (t > 0) & ~((excess.max() == 0) & ((excess == 0).sum() == 1))
        allowed = True if counts.available is None else counts.available
        policy = jnp.where(allowed, counts.visits, jnp.inf).argmin(1)
        if self.mixing is not None:
            weights = (jax.nn.one_hot(policy, 2) + self.mixing) * allowed
            policy = weights / weights.sum(1, keepdims=True)
        plan = js.core.Plan(policy, (self.rule(counts.visits),), notes={"missed": missed})
        return (counts.visits, missed), plan


def counted(state):
    """Each pair's visits, and its commonest move, rewards and squares in 10,000 of them."""
    counts = state.model_counts.counts(state.model_counts.shape[0] - 1)
    sums = counts.transitions.max(-1), counts.rewards.value(), counts.squares.value()
    means = {f"mean {i}": 1e4 * x / jnp.maximum(counts.visits, 1) for i, x in enumerate(sums)}
    return {"visits": counts.visits, **means}


def runs(env, agent, horizon=HORIZON, seeds=SEEDS, schedule="leaping", **options):
    return sweep(env, agent, horizon, seeds, schedule=schedule, record=counted, **options)


def curves(*arguments, **options):
    return only(runs(*arguments, **options).agents).curves


def least_p(env, agent):
    """The least p-value that any curve's last value gives, between the two schedules."""
    ours = curves(env, agent, checkpoints=1)
    theirs = curves(env, agent, seeds=range(SEEDS, 2 * SEEDS), schedule="sequential", checkpoints=1)
    assert not ours.pop("overruns").any()
    assert ours.keys() == theirs.keys()
    found = {}
    for name in ours:
        # Rounding must not split a value that is the same in many seeds.
        a, b = (
            np.floor(x[name].reshape(SEEDS, -1).T.astype(float) + 0.0123) for x in (ours, theirs)
        )
        found[name] = stats.ks_2samp(a, b, axis=1, method="asymp").pvalue.min()
    return min((p, name) for name, p in found.items())


def assert_exact(results):
    """That no step is lost, and that every episode ended on its step."""
    found = only(results.agents).curves
    np.testing.assert_array_equal(found["visits"].sum((2, 3)) - results.times, 0)
    assert not found["missed"].any()
    assert not found["overruns"].any()


@pytest.mark.parametrize("name", MOVES)
def test_the_law_is_that_of_single_steps(name):
    p, curve = least_p(world(name), LeastTried())
    assert p > LEVEL, curve


@pytest.mark.parametrize("name", MOVES)
def test_steps_add_up_and_rules_fire_on_their_step(name):
    results = runs(world(name), LeastTried(), LONG + 1, 4, schedule=None)
    assert results.times[-2:].tolist() == [LONG, LONG + 1]
    assert_exact(results)


def test_the_curves_are_those_of_the_counts():
    env = world("periodic")
    results = runs(env, LeastTried(), LONG, 4)
    found = only(results.agents).curves
    earned, lost = ((found["visits"] * table).sum((2, 3)) for table in (env.rewards, env.gaps))
    np.testing.assert_allclose(found["reward"], earned, 1e-12)
    np.testing.assert_allclose(found["gap_regret"], lost, 1e-12)
    for name in ("regret", "realised_regret"):
        np.testing.assert_allclose(found[name], results.times * env.gain - earned, 1e-11, 1e-9)
    assert only(results.still_losing).any()


def test_a_run_is_the_same_alone_resumed_and_under_a_longer_horizon(tmp_path):
    env, agent = world("slow"), LeastTried()
    whole = runs(env, agent, 10**12, 5)
    longer, alone = (curves(env, agent, T, [3]) for T in (10**13, 10**12))
    for name, curve in only(whole.agents).curves.items():
        np.testing.assert_array_equal(alone[name][0], curve[3])
        np.testing.assert_array_equal(longer[name][0, : len(whole.times)], curve[3])
    for horizon in (10**6, 10**10, 10**11 + 7):  # the last is no default checkpoint
        runs(env, agent, horizon, 3, resume=tmp_path / str(horizon))
        assert_same_runs(runs(env, agent, 10**12, 5, resume=tmp_path / str(horizon)), whole)
    few = curves(env, agent, 10**12, 5, checkpoints=[10**6])["regret"]
    np.testing.assert_array_equal(few[:, 1], only(whole.agents).curves["regret"][:, -1])


def test_files_tables_and_plots_keep_exact_times(tmp_path):
    results = runs(world("slow"), LeastTried(), LONG + 1, 3, checkpoints=[1e6, LONG - 1])
    results.save(tmp_path / "long.npz")
    loaded = js.load(tmp_path / "long.npz")
    assert loaded.times.tolist() == [10**6, LONG - 1, LONG + 1]
    assert_same_runs(loaded, results)
    assert "999,999,999,999,999,999" in str(loaded.table(times=[LONG - 1]))
    assert loaded.summary().metric == "gap_regret"
    assert "1,000,000,000,000,000,001 steps" in str(loaded)
    assert loaded.plot(metric="gap_regret", log=True).get_xlim()[1] >= LONG


def test_checkpoints_are_exact_integers():
    assert checkpoint_times(LONG + 1, 3).tolist() == [LONG // 3 + 1, 2 * LONG // 3 + 2, LONG + 1]
    grid = checkpoint_times(2e18)
    assert {10**k for k in range(19)} <= set(grid.tolist())
    assert ((grid > 10**12) & (grid <= 10**13)).sum() == 10
    with pytest.raises(ValueError, match="from 1 to the horizon"):
        checkpoint_times(LONG, [LONG + 1])


@pytest.mark.slow
def test_simulate_gives_the_run_of_a_sweep_and_resumes_it():
    env, agent = world("slow"), LeastTried()

    def simulate(horizon, key=None, **options):
        return js.simulate(env, agent, js.key(3) if key is None else key, horizon, **options)

    whole = simulate(LONG)
    assert whole.status.ok
    assert int(whole.times[-1]) == int(whole.final_state.t) == LONG
    np.testing.assert_array_equal(whole.regret, curves(env, agent, LONG, [3])["regret"][0])
    for horizon in (10**12, 10**12 + 1):
        np.testing.assert_array_equal(simulate(LONG, resume=simulate(horizon)).regret, whole.regret)
    with pytest.raises(ValueError, match="enable_x64"):
        jax.vmap(lambda key: simulate(LONG, key))(js.key(3)[None])


def with_leaps(change):
    """Runs whose leaps are given what `change` makes of their chain and their budgets."""
    leap = episode.leap

    def changed(key, chain, node, budgets, *rest):
        chain, budgets = change(chain, budgets)
        return leap(key, chain, node, budgets, *rest)

    return mock.patch.object(episode, "leap", changed)


@js.core.pytree
class Planted(LeastTried):
    """A class of its own, so that no program is shared with the sound runs."""


@pytest.mark.slow
def test_a_bias_in_leaps_is_found_and_an_overrun_is_kept_and_counted():
    def change(chain, budgets):
        tilted = chain.probabilities * np.array([1.02, 1])
        larger = [x._replace(steps=x.steps * (1 + (x.steps > 10**9))) for x in budgets]
        return chain._replace(probabilities=tilted / tilted.sum(1, keepdims=True)), larger

    with with_leaps(change):
        assert least_p(world("periodic"), Planted())[0] < LEVEL
        with pytest.warns(RuntimeWarning, match="leaps went past"):
            results = runs(world("periodic"), Planted(), 10**12, 2)
    found = only(results.agents).curves
    assert found["overruns"][:, -1].all()
    assert found["missed"][:, -1].all()
    assert (found["visits"][:, -1].sum((1, 2)) == 10**12).all()


@pytest.mark.slow
def test_gaussian_noise_action_sets_and_a_users_rule_under_a_randomised_policy():
    available = ((True, True), (True, False), (True, True), (True, True))
    env = world("nearly spent", "gaussian", noise_scale=2.0, available=available)
    agent = LeastTried(Doubling, mixing=0.01)
    p, curve = least_p(env, agent)
    assert p > LEVEL, curve
    assert_exact(runs(env, agent, LONG, 2))


@js.core.pytree
class UntilItFails(js.selection.Selector):
    """Plays each model in turn, until its mean reward is under a threshold close to it."""

    def init(self, spec):
        return 0

    def choose(self, turns, history, key, t):
        mean = history.last_reward / jnp.maximum(history.last_steps, 1)
        rules = js.core.RewardTest(mean - 0.002, 5000), js.core.StepBudget(t + 10**4)
        return turns + 1, js.selection.Turn(turns % 2, rules, notes={"turns": turns})


@pytest.mark.slow
def test_a_selector_with_a_reward_test_on_hidden_states_and_bernoulli_rewards():
    env = world("periodic", "bernoulli", observations=(0, 1, 1, 0))
    models = js.representations.identity(2), js.representations.window(2, 2)
    agent = UntilItFails(models, LeastTried())
    p, curve = least_p(env, agent)
    assert p > LEVEL, curve
    found = curves(env, agent, LONG, 2)
    assert (found["played"][:, -1].sum(1) == LONG).all()
    assert not found["overruns"].any()


@pytest.mark.slow
def test_the_regret_of_a_certain_cycle_is_exact_at_the_longest_horizon():
    P = np.roll(np.eye(3), 1, 1)[:, None]
    env = js.envs.tabular(P, [[0.0], [0.0], [1.0]])
    found = only(sweep(env, js.agents.optimal(env), LONG + 1, 1).agents).curves
    assert found["gap_regret"][0, -1] == 0
    assert found["regret"][0, -1] == pytest.approx((LONG + 1) % 3 / 3)


@js.core.pytree
class OnMultiples(Doubling):
    def fires(self, group, count, total):
        return count % 10**6 == 0


@js.core.pytree
class OnGains(Doubling):
    def group(self, step):
        return jnp.int32(step.reward > 0)


RIVER = js.envs.river_swim(6)
NOISY = world("slow", "gaussian", noise_scale=1.0)


@pytest.mark.parametrize(
    ("env", "agent", "reason"),
    [
        (RIVER, js.agents.q_learning(), "step by step"),
        (RIVER, js.agents.ucrl2(stopping="replan"), "replan test"),
        (RIVER, js.agents.ucrl2(stopping="replan", as_published=True), "replan test"),
        (RIVER, LeastTried(OnMultiples), "OnMultiples tests its count"),
        (NOISY, LeastTried(OnGains), "OnGains reads each Gaussian reward"),
        (RIVER, js.agents.on(js.representations.window(7, 6), LeastTried()), "1,024 combinations"),
        (js.problems.hilltop(), js.agents.uniform(), "given as functions"),
    ],
)
def test_what_cannot_leap_is_refused_with_the_reason(env, agent, reason):
    with pytest.raises(ValueError, match=f"cannot leap: .*{reason}"):
        sweep(env, agent, 10**12, 1)


def test_other_schedules_refuse_a_long_horizon():
    with pytest.raises(ValueError, match="leave out schedule"):
        js.simulate(RIVER, LeastTried(), js.key(0), 3e9, schedule="sequential")


def test_a_slow_sweep_that_could_leap_says_so_once(capsys, monkeypatch):
    monkeypatch.setattr(leaping_hint, "_SLOW", 10**4)
    monkeypatch.setattr(leaping_hint, "_MIN_HORIZON", 10**4)
    monkeypatch.setattr(leaping_hint, "_PER_SQUARED_NODE", 1)
    monkeypatch.setattr(leaping_hint, "_said", type(leaping_hint._said)())
    for horizon, schedule, said in [
        (10**3, None, 0),
        (10**4, "sequential", 0),
        (10**4, None, 1),
        (10**4, None, 0),
    ]:
        runs(world("slow"), LeastTried(), horizon, 2, schedule, device="cpu")
        assert capsys.readouterr().err.count('schedule="leaping"') == said
