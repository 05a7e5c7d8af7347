import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core import Description
from jaxrl_sel.results import AgentResults, Results

TIMES = np.array([10, 100])


def made(unconverged, stuck, seeds=(0, 1), **facts):
    """Results of one agent, which is no planner if `unconverged` is None."""
    total, late = np.outer([1.0, 2.0], TIMES), np.zeros(2)
    curves = {"reward": total, "regret": total}
    if unconverged is not None:
        curves["unconverged"] = np.array([[0, 0], [0, unconverged]])
    backends, verdicts = np.array(["cpu"] * 2), np.array([stuck, False])
    agent = AgentResults(Description("A"), curves, {}, late, late, backends, "", 0, 0, verdicts)
    return Results(TIMES, np.array(seeds), {"a": agent}, {"name": "w", "gain": 3.0, **facts}, {})


@pytest.mark.parametrize(
    ("unconverged", "stuck", "begins"),
    [
        (7, False, "a: in 1 of 2 seeds, 7 plans did not converge; the start is transient"),
        (7, True, "a: in 1 of 2 seeds, 7 plans did not converge; the start is transient"),
        (0, True, "a: 1 of 2 seeds are still losing; the start is transient"),
    ],
)
def test_a_transient_start_is_named_once_in_place_of_max_sweeps(unconverged, stuck, begins):
    results = made(unconverged, stuck, transient=True)
    (warning,) = results.warnings()
    assert warning.startswith(begins)
    assert "max_sweeps" not in warning
    assert results.summary().notes == [f"warning: {warning}"]


def test_an_agent_that_does_not_plan_gets_only_a_note():
    results = made(None, True, transient=True)
    assert results.warnings() == []
    assert "note: the start is transient" in str(results.summary())


def test_a_transient_start_is_named_for_an_optimist_whose_loss_is_not_steady():
    results = made(0, False, transient=True)
    results.agents["a"].curves["optimistic_gain"] = np.ones((2, 2))
    assert "note: the start is transient" in str(results.summary())


def test_a_transient_start_that_did_no_harm_is_not_mentioned():
    assert made(0, False, transient=True).summary().notes == []


@pytest.mark.parametrize("facts", [{}, {"transient": False}, {"transient": 0.3}])
def test_other_worlds_keep_the_usual_remedy(facts):
    (note,) = made(7, True, **facts).summary().notes
    assert "raise the agent's max_sweeps" in note


def test_a_file_without_the_fact_merges_with_one_that_has_it(tmp_path):
    made(0, True).save(old := tmp_path / "old.npz")
    made(0, True, (2, 3), transient=True).save(new := tmp_path / "new.npz")
    for parts in [old, new], [new, old]:
        (warning,) = js.merge(parts).warnings()
        assert warning.startswith("a: 2 of 4 seeds are still losing; the start is transient")


def test_a_file_that_is_silent_on_the_mean_merges_with_one_that_is_not():
    parts = [made(None, False), made(None, False, (2, 3), declares_mean=False)]
    assert "coincide" in str(js.merge(parts))


def test_regrets_that_coincide_are_noted():
    results = made(None, False, declares_mean=False)
    assert "the three regrets coincide" in str(results.summary())
    assert "coincide" not in str(results.summary("reward")) + str(
        made(None, False, declares_mean=True)
    )
