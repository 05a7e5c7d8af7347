import numpy as np
import pytest

import jaxrl_sel as js
from tests import reference
from tests.support import Figure, assert_agrees, only, sweep

PROBLEM = js.problems.markov_order(2, 3)
HORIZON = 4000


def compare(as_published, seeds, **options):
    """Check the runs step by step, and count the failed tests and the refills among them."""
    agent = js.agents.blb(PROBLEM.models, as_published=as_published, **options)
    f, events = options.get("f", lambda t: np.log2(t) + 1), np.zeros(2)
    for seed in seeds:
        plain = reference.Blb(PROBLEM.env, range(4), 0.05, f, as_published, seed, HORIZON)
        run = js.simulate(PROBLEM.env, agent, js.key(seed), HORIZON, checkpoints=HORIZON)
        reference.assert_same_path(PROBLEM.env, run, plain.run(), "model")
        assert run.diagnostics["eliminations"][-1] in (plain.failures - 1, plain.failures)
        np.testing.assert_array_equal(run.diagnostics["exploring"], plain.exploring)
        for name, entries in plain.trace.items():
            found = np.asarray(run.findings[name])
            assert np.count_nonzero(
                found >= 0 if found.dtype.kind == "i" else found == found
            ) == len(entries)
            np.testing.assert_allclose(
                [found[at] for at in entries], list(entries.values()), 1e-5, 1e-6
            )
        events += plain.failures, plain.refills
    return events


def test_as_published_follows_figure_1_and_its_test_never_fires():
    assert not compare(True, range(2)).any()


def test_as_published_follows_figure_1_when_tests_fail_and_candidates_run_out():
    assert compare(True, range(6), f=lambda t: 1e-5 * np.log(t)).all()


def test_the_repair_follows_its_description():
    compare(False, range(6))


def test_the_stages_are_drawn():
    agent = js.agents.blb(PROBLEM.models, as_published=True, f=lambda t: 1e-5 * np.log(t))
    results = sweep(PROBLEM.env, agent, HORIZON, 2)
    ax, trace = js.pictures.stages(results, seed=1), only(results.agents).findings
    for points, name in zip(ax.collections, ("exploited", "eliminated"), strict=True):
        drawn = {(stage - 1, model) for stage, model in points.get_offsets()}
        assert drawn == set(map(tuple, np.argwhere(trace[name][1] >= 0)))
        assert drawn


def test_b_by_hand_and_when_it_first_says_anything():
    share = 2**-5 / (64 - 1.25 * 16 + 4)  # stage 6 explores each of 4 models for 4 steps
    by_hand = 34 * (np.log2(63 + 16) + 1) * 8 * np.sqrt(2 * np.log(4 / (share * 0.05)) / 4)
    assert js.agents.blb_bound(6, 8, 2, 4) == pytest.approx(by_hand, rel=1e-12)
    assert 2 * js.agents.blb_bound(23, 1, 2, 8) > 1 > 2 * js.agents.blb_bound(90, 8, 2, 8)


def test_the_regret_bound_by_hand():
    # With D = 3, f(t_1) = 2.4 is too small a guess and f(t_2) = 3.5 is not.
    choosing = 34 * (np.log2(3 + 4 ** (2 / 3)) + 1) * 5 * np.sqrt(8 * np.log(2 ** (16 / 3) / 0.2))
    second = (choosing + 2) * 4 ** (2 / 3) + 34 * 3 * 5 * np.sqrt(2 * np.log(64 / 0.05) * 4)
    bound = js.agents.blb_regret_bound([1, 2, 3, 6], 3, 5, 2, 4, gain=0.5)
    np.testing.assert_allclose(bound, [1, 1, 1 + second, 1 + second])


@pytest.mark.slow
@pytest.mark.optimised
def test_regret_agrees_with_an_independent_version():
    env = js.problems.markov_order()
    models = env.models
    agents = {
        "oracle": js.agents.on(models[3], js.agents.ucrl2()),
        "repaired": js.agents.blb(models),
        "published": js.agents.blb(models, as_published=True),
    }
    results = sweep(env, agents, 10**6, 12)
    # The means are a prototype's, over 10 seeds or more, so each error is the spread over √10. The
    # spreads and the worst seeds are ours, on seeds 1000 to 1199.
    figures = {
        "oracle": Figure(292, 11, 35, 386),
        "repaired": Figure(4010, 134, 424, 7424),
        "published": Figure(240_000, 115, 364, 241_157),
    }
    for label, figure in figures.items():
        assert_agrees(results.gap_regret[label][:, -1], figure)
    played = results.curves("model")
    assert (played["published"][:, -1] == 0).all()
    assert (played["repaired"][:, -1] >= 3).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"models": []}, ValueError, "at least one representation"),
        ({"models": [3]}, TypeError, "not a representation"),
        ({"base": js.agents.uniform()}, TypeError, "must be a planner"),
        ({"f": np.log}, ValueError, "as_published=True"),
    ],
)
def test_bad_settings_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        js.agents.blb(**{"models": PROBLEM.models, **arguments})
