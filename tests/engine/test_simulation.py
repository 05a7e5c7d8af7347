import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core import Outcome, Spec, pytree
from tests.support import compilations, only, only_cpu, sweep

RIVER, UCRL2 = js.envs.river_swim(6), js.agents.ucrl2()


def test_checkpoints_and_the_horizon_only_pause_a_run():
    short = js.simulate(RIVER, UCRL2, js.key(17), 1000)
    long = js.simulate(RIVER, UCRL2, js.key(17), 5000, checkpoints=[333, 1000])
    assert long.times.tolist() == [333, 1000, 5000]
    assert (long.regret[1], long.episodes[1]) == (short.regret[-1], short.episodes[-1])


@pytest.mark.optimised
def test_sums_do_not_drift():
    env = js.envs.tabular([[[1.0]]], [[0.7]])
    results = sweep(env, UCRL2, 4e7, 1)
    assert abs(only(results.realised_regret)[0, -1]) < 5
    assert only(results.reward)[0, -1] == pytest.approx(2.8e7, abs=5)
    run = js.simulate(env, UCRL2, js.key(0), 4e7)
    assert abs(run.realised_regret[-1]) < 5
    assert run.final_state.agent.counts.rewards.precise_value() == pytest.approx(2.8e7, abs=5)


@pytest.mark.parametrize("horizon", [2 * 10**18 + 1, 2**64, 1e30, 0, -1, 2.5, float("inf"), "10"])
def test_a_horizon_that_the_counters_cannot_hold_is_refused(horizon):
    with pytest.raises(ValueError, match="whole number from 1 to 2,000,000,000"):
        js.simulate(RIVER, UCRL2, js.key(0), horizon)
    with pytest.raises(ValueError, match="whole number from 1 to 2,000,000,000"):
        sweep(RIVER, UCRL2, horizon, 1)


def test_numbers_change_without_recompiling():
    js.simulate(RIVER, UCRL2, js.key(0), 100)
    sweep(RIVER, UCRL2, 100, 3)
    other, bolder = js.envs.river_swim(6, forward=0.3, back=0, drift=0.1), js.agents.ucrl2(0.5)
    with compilations() as names:
        js.simulate(other, bolder, js.key(9), 12_345)
        sweep(other, bolder, 54_321, range(100, 177), checkpoints=1000)
    assert names == []
    with compilations() as names:
        jax.jit(lambda x: x + 1)(1)
    assert len(names) == 1


def test_vmap_over_delta_and_over_worlds():
    def final(env, delta):
        return js.simulate(env, js.agents.ucrl2(delta), js.key(3), 5000).regret[-1]

    worlds = [RIVER, js.envs.garnet(6, 2, 6), js.envs.garnet(6, 2, 1)]
    deltas = np.array([0.5, 0.01], np.float32)
    grid = jax.vmap(jax.vmap(final, (None, 0)), (0, None))(js.envs.stack(worlds), deltas)
    np.testing.assert_array_equal(grid, [[final(w, d) for d in deltas] for w in worlds])


@pytest.mark.parametrize("make_key", [jax.random.PRNGKey, lambda s: jax.random.key(s, impl="rbg")])
def test_other_kinds_of_key_work(make_key):
    first, again, other = (js.simulate(RIVER, UCRL2, make_key(s), 3000).regret for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_x64_changes_no_run():
    plain = js.simulate(RIVER, UCRL2, js.key(4), 20_000)
    with jax.enable_x64():
        wide = js.simulate(RIVER, UCRL2, js.key(4), 20_000)
        swept = only(sweep(RIVER, UCRL2, 20_000, [4]).regret)
    np.testing.assert_array_equal(wide.regret, plain.regret)
    np.testing.assert_allclose(swept[0], plain.regret, 1e-6)


@pytest.mark.optimised
def test_a_large_grid_runs_in_a_users_jit_without_a_dense_table():
    env = js.envs.grid_world("\n".join(["S" + "." * 99, *["." * 100] * 98, "." * 99 + "G"]))
    program = jax.jit(lambda key: js.simulate(env, UCRL2, key, 300)).lower(js.key(0)).compile()
    shapes = re.findall(r"\w\[([\d,]+)\]", program.as_text())
    assert max(np.prod([int(n) for n in shape.split(",")]) for shape in set(shapes)) < 10**6
    run = program(js.key(0))
    assert run.status.ok
    assert run.final_state.agent.counts.visits.sum() == 300


ONE_WAY = js.envs.tabular(
    np.eye(77, k=1)[:, None].repeat(2, 1) + np.eye(77, k=-76)[:, None], np.eye(77, 2)
)
SEEN = js.representations.identity(77)


@pytest.mark.parametrize(
    ("env", "agent"),
    [
        (js.envs.river_swim(77), UCRL2),
        (js.envs.river_swim(77, noise="bernoulli"), UCRL2),
        (js.envs.river_swim(77), js.agents.on(SEEN, UCRL2)),
        (js.envs.river_swim(77, noise="bernoulli"), js.agents.on(SEEN, UCRL2)),
        (ONE_WAY, UCRL2),
        (js.envs.garnet(77, 2, noise="gaussian", noise_scale=1), UCRL2),
        (js.envs.river_swim(77), js.agents.q_learning()),
    ],
)
@only_cpu
@pytest.mark.optimised
def test_a_step_copies_no_table(env, agent):
    program = jax.jit(lambda key: js.simulate(env, agent, key, 300)).lower(js.key(0)).compile()
    # The step loop is the one that carries the block's random words.
    loop = re.search(r"u32\[128\].* while\(.*body=(%[\w.-]+)", program.as_text())
    (body,) = (c for c in program.as_text().split("\n\n") if c.startswith(f"{loop[1]} "))
    assert re.search(r"\[(77,2|154)", body)
    assert not re.search(r"\[(77|154)[\d,]*\]\S* copy\(", body)


@pytree
class Ring:
    """A user's world. It moves on by 1 to 3 around five states, and pays a uniform reward."""

    spec: Spec
    gain: float = 0.5
    gap_scale: float = 1.0

    def init(self, key):
        return jnp.int32(0), jnp.int32(0)

    def step(self, state, action, key):
        move, pay = jax.random.split(key)
        state = (state + jax.random.randint(move, (), 1, 4, np.int32)) % 5
        return state, Outcome(state, jax.random.uniform(pay), jnp.float32(0.5), jnp.float32(0))


def test_a_users_world_has_its_rewards_and_their_squares_counted():
    run = js.simulate(Ring(Spec(5, 1, 3)), UCRL2, js.key(0), 10**5)
    counts = run.final_state.agent.counts
    assert run.status.ok
    assert counts.rewards.value().sum() == pytest.approx(float(run.reward[-1]), abs=0.1)
    np.testing.assert_allclose(counts.squares.value() / counts.visits, 1 / 3, atol=0.01)


def test_a_table_that_overflows_is_reported():
    narrow = Ring(Spec(5, 1, 2))
    with pytest.warns(RuntimeWarning, match="did not fit in the counts"):
        sweep(narrow, UCRL2, 100, 2)


def test_common_slips_are_named():
    with pytest.raises(TypeError, match=r"pass js.key\(17\)"):
        js.simulate(RIVER, UCRL2, 17, 10)
    with pytest.raises(TypeError, match=r"not an agent; make one"):
        js.simulate(RIVER, js.agents.ucrl2, js.key(0), 10)
    with pytest.raises(TypeError, match="not a world; make one"):
        js.simulate("river", UCRL2, js.key(0), 10)
    with pytest.raises(TypeError, match="make it static"):
        jax.jit(lambda horizon: js.simulate(RIVER, UCRL2, js.key(0), horizon))(10)
    with pytest.raises(ValueError, match=r"checkpoints\[1\] is 11"):
        js.simulate(RIVER, UCRL2, js.key(0), 10, checkpoints=[1, 11])


@pytest.mark.parametrize("noise", ["none", "bernoulli"])
def test_totals_from_the_pairs_played_are_those_of_the_steps(noise):
    env = js.envs.garnet(7, 2, 1, seed=1, communicating=False, noise=noise)
    env = dataclasses.replace(env, trap=-1)
    run, steps = (f(env, js.agents.uniform(), js.key(0), 999) for f in (js.simulate, js.trajectory))
    pairs = np.asarray(steps.observation), np.asarray(steps.action)
    terms = {"reward": steps.reward, "regret": env.gain - env.rewards[pairs]}
    for name, own in (terms | {"gap_regret": env.gaps[pairs]}).items():
        np.testing.assert_allclose(
            getattr(run, name), np.cumsum(own, dtype=float)[run.times - 1], 1e-5, 1e-4
        )
