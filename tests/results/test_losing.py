import dataclasses
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.engine.checkpoints import checkpoint_times
from jaxrl_sel.results.losing import late_times, still_losing
from tests.support import dense, only, sweep

T = 10**5
TIMES = checkpoint_times(T)
RIVER = js.envs.river_swim(6)


def incurred(penalty, *times):
    return penalty * (TIMES[:, None] >= np.array(times)).sum(1)


@pytest.mark.parametrize(
    ("curve", "stuck"),
    [
        (190.0 * TIMES, True),
        (190.0 * TIMES + incurred(1e6, 1, 5, 30), True),
        (190.0 * TIMES + incurred(1e9, 13_000, 20_000, 90_000), True),
        (TIMES + 1e4 * np.minimum(TIMES, 0.4 * T), True),
        (np.maximum(TIMES - 0.45 * T, 0), True),
        (TIMES + 3 * np.sqrt(TIMES), True),
        (0.0 * TIMES, False),
        (-1.0 * TIMES, False),
        (np.log(TIMES), False),
        (np.sqrt(TIMES), False),
        (TIMES ** (2 / 3), False),
        (TIMES**0.85, False),
        (np.minimum(TIMES, 0.6 * T), False),
        (np.minimum(TIMES, 0.94 * T), False),
        (incurred(100.0, 2**15, 2**16), False),
    ],
)
def test_curves_whose_verdict_is_known_in_any_units(curve, stuck):
    assert still_losing(TIMES, np.outer([1e-9, 1, 1e12], curve)).tolist() == [stuck] * 3


def test_noise_alone_is_not_a_loss_and_does_not_hide_one():
    steps = np.diff(TIMES, prepend=0)
    noise = np.random.default_rng(0).normal(0, np.sqrt(steps), (2000, len(TIMES))).cumsum(1)
    assert still_losing(TIMES, noise).mean() < 0.002
    assert still_losing(TIMES, noise + 0.5 * TIMES).mean() > 0.99
    settled = TIMES + np.minimum(TIMES, 0.3 * T)
    assert still_losing(TIMES, 0.5 * noise + settled).mean() > 0.99
    assert still_losing(TIMES, noise + 100 * np.sqrt(TIMES)).mean() < 0.002


def test_a_longer_horizon_needs_no_earlier_time_that_a_shorter_one_lacks():
    for short, long in (1000, 1001), (1000, 1500), (777, 5000):
        needed = late_times(long)
        assert np.isin(needed[needed < short], late_times(short)).all()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1000), (1e-9, 0)])
def test_uniform_is_stuck_and_optimal_is_not_in_any_units(scale, shift):
    env = js.envs.tabular(dense(RIVER), scale * RIVER.rewards + shift)
    agents = [js.agents.uniform(), js.agents.optimal(env)]
    results = sweep(env, agents, 10**4, 8, checkpoints=1, cores=1)
    assert [row.still_losing for row in results.summary().values()] == [8, 0]


@pytest.mark.filterwarnings("ignore:.* has a huge penalty")
def test_a_penalty_that_is_never_incurred_hides_nothing():
    stay = np.ones((1, 3, 1))
    env = js.envs.tabular(stay, [[-10, -200, -1e6]])
    wasteful = js.agents.optimal(js.envs.tabular(stay, [[0, 1, 0]]))
    assert only(sweep(env, wasteful, 10**4, 2, cores=1).summary()).still_losing == 2


def test_verdicts_are_the_same_with_any_checkpoints_stored_merged_or_worked_out(tmp_path):
    def run(seeds, **options):
        agents = {"ucrl2": js.agents.ucrl2(), "uniform": js.agents.uniform()}
        return sweep(RIVER, agents, 10**4, seeds, cores=1, **options)

    def unjudged(results):
        agents = {k: dataclasses.replace(a, still_losing=None) for k, a in results.agents.items()}
        return dataclasses.replace(results, agents=agents)

    whole, odd = run(8), run([1, 3, 5, 7], checkpoints=1)
    run([0, 2, 4, 6], checkpoints=1).save(tmp_path / "even.npz")
    mixed = js.merge([run([0, 1]), unjudged(run(range(2, 8)))])
    assert jax.tree.map(np.shape, whole.still_losing) == {"ucrl2": (8,), "uniform": (8,)}
    for other in js.merge([odd, tmp_path / "even.npz"]), run(8, checkpoints=999), mixed:
        np.testing.assert_equal(other.still_losing, whole.still_losing)
    assert unjudged(run(8, checkpoints=20)).still_losing["uniform"].all()
    assert unjudged(odd).summary()["uniform"].still_losing is None


def test_an_old_file_with_two_checkpoints_has_no_verdict():
    summary = js.load(Path(__file__).with_name("version_1.npz")).summary()
    assert [row.still_losing for row in summary.values()] == [None, None]


def test_details_show_the_range_of_rewards():
    env = js.envs.tabular(np.ones((1, 3, 1)), [[-10, -200, -300]], reward_range=(-500, -5))
    results = sweep(env, js.agents.optimal(env), 10**4, 2, cores=1)
    assert "reward_range=[-500.0, -5.0]" in results.details()
