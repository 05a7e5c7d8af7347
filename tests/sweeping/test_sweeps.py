import _thread
import signal
import threading

import numpy as np
import pytest

import jaxrl_sel as js
from tests.support import only, sweep

RIVER, UCRL2 = js.envs.river_swim(6), js.agents.ucrl2()


def test_seed_17_is_the_same_run_alone_in_a_batch_and_through_simulate():
    alone = only(sweep(RIVER, UCRL2, 10**5, [17], cores=1).regret)[0]
    np.testing.assert_array_equal(only(sweep(RIVER, UCRL2, 10**5, 300, cores=3).regret)[17], alone)
    np.testing.assert_allclose(js.simulate(RIVER, UCRL2, js.key(17), 10**5).regret, alone, 1e-6)


def test_a_longer_horizon_and_other_checkpoints_extend_the_same_runs():
    short, long = (sweep(RIVER, UCRL2, horizon, 4) for horizon in (10**4, 10**5))
    fine = sweep(RIVER, UCRL2, 10**4, 4, checkpoints=10**4)
    assert only(short.regret).dtype == np.float64
    np.testing.assert_array_equal(only(long.regret)[:, : len(short.times)], only(short.regret))
    np.testing.assert_array_equal(only(fine.regret)[:, short.times - 1], only(short.regret))


def test_every_agent_meets_the_same_draws_of_the_world():
    env = js.envs.tabular([[[1.0], [1.0]]], [[0.5, 0.5]], noise="bernoulli")
    first, second = sweep(env, [UCRL2, js.agents.uniform()], 1000, 3).reward.values()
    np.testing.assert_array_equal(first, second)


def test_the_late_loss_is_over_the_last_half_whatever_the_checkpoints():
    gaps = only(sweep(RIVER, UCRL2, 3001, 5, checkpoints=[1500]).gap_regret)
    results = sweep(RIVER, UCRL2, 3001, 5, checkpoints=1)
    assert results.times.tolist() == [3001]
    np.testing.assert_allclose(only(results.agents).late_loss, (gaps[:, 1] - gaps[:, 0]) / 1501)


def test_a_single_step_has_a_summary():
    assert only(sweep(RIVER, UCRL2, 1, 1).summary()).worst_seed == 0


def test_a_diameter_past_float64_is_left_out():
    env = js.envs.river_swim(40, forward=0.1, back=0.5)
    assert sweep(env, js.agents.uniform(), 10, 1).world["diameter"] is None
    with pytest.raises(ValueError, match="rounding swamps the diameter"):
        js.diameter(env)


def test_equal_labels_get_the_settings_that_differ():
    results = sweep(RIVER, [js.agents.ucrl2(0.1), js.agents.ucrl2(0.2)], 10, 1)
    assert list(results.agents) == ["UCRL2 (Laplace), delta=0.1", "UCRL2 (Laplace), delta=0.2"]


def test_progress_is_shown_unless_it_is_turned_off(capsys):
    js.sweep(RIVER, UCRL2, 10, 1)
    assert "step" in capsys.readouterr().err
    sweep(RIVER, UCRL2, 10, 1)
    assert capsys.readouterr().err == ""


def test_an_interrupt_stops_a_sweep_of_hours_and_its_threads():
    sweep(RIVER, UCRL2, 10, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
    before = set(threading.enumerate())
    threading.Timer(1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        sweep(RIVER, UCRL2, 2e9, 1000)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": 0}, "seeds is 0"),
        ({"seeds": []}, "number of seeds is 0"),
        ({"seeds": [1, 2, 1]}, "seed 1 is listed more than once"),
        ({"seeds": [-1]}, r"seeds\[0\] is -1"),
        ({"seeds": [0.5]}, "must be whole"),
        ({"seeds": range(10**12)}, "from 1 to 1,000,000"),
        ({"seeds": 10**6, "checkpoints": 1000}, "the limit is 100,000,000"),
        ({"agents": []}, "no agents"),
        ({"agents": [UCRL2, UCRL2]}, "2 agents are labelled"),
        ({"env": js.envs.stack([RIVER, RIVER])}, "stack of worlds"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sweep(**{"env": RIVER, "agents": UCRL2, "horizon": 1000, **arguments})
