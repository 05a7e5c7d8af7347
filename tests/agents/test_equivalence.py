import dataclasses
from functools import partial

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from experiments.own_sets import sorting_set
from jaxrl_sel import agents
from jaxrl_sel._util.pytrees import tree_index
from jaxrl_sel.confidence import Bounds, l1_bounds, laplace
from tests import reference, reference_equivalence
from tests.support import (
    Figure,
    assert_agrees,
    compilations,
    counts_of,
    dense,
    only,
    sweep,
)

HORIZON = 1500
NOISY = js.envs.garnet(5, 3, 2, noise="bernoulli")
RIVER = js.envs.river_swim(6, noise="bernoulli")
TRUTH = js.equivalence.of(RIVER)


def assert_follows(env, agent, make_learner, *, first_ties=False):
    learners = [make_learner() for _ in range(2)]
    for seed, learner in enumerate(learners):
        steps = reference.run(env, learner, seed, HORIZON, first_ties)
        run = js.simulate(env, agent, js.key(seed), HORIZON, checkpoints=HORIZON)
        reference.assert_same_path(env, run, steps, "episodes")
        lengths = np.bincount(steps[:, 3].astype(int))
        assert run.diagnostics["episode_length"][-1] == lengths[-1]
        assert run.diagnostics["longest_episode"][-1] == lengths.max()
    return learners


@pytest.mark.parametrize("width", [2, 10], ids=["sparse", "dense"])
def test_tight_ucrl_plans_as_the_numpy_reference_does(width):
    # Plan by plan, since its early action values are so close that rounding parts whole runs.
    env, agent = js.envs.garnet(10, 2, width, noise="bernoulli"), agents.tight_ucrl()
    plan, states = jax.jit(agent.plan), [agent.init(env.spec)]

    class Compared(reference_equivalence.Tight):
        def plan(self, ties):
            super().plan(ties)
            counts = counts_of(self.counts, self.rewards, width if width < 10 else None)
            states.append(plan(states[-1], counts, js.key(0), self.t - 1)[0])
            np.testing.assert_allclose(states[-1].bias, self.bias, atol=2e-4)

    reference.run(env, Compared(10, 2, 0.05), 0, 20_000)
    assert states[-1].bias.max() > 0.1


@pytest.mark.parametrize("as_published", [False, True])
def test_the_replan_tests_follow_the_numpy_reference(as_published):
    agent = agents.ucrl2(stopping="replan", epsilon=0, as_published=as_published)
    learners = assert_follows(
        NOISY, agent, lambda: reference_equivalence.Replanning(5, 3, 0.05, as_published)
    )
    assert all(learner.failures for learner in learners)


@pytest.mark.parametrize("learns", [False, True])
def test_the_printed_estimates_follow_the_numpy_reference(learns):
    agent = agents.c_ucrl2(None if learns else TRUTH.classes, as_published=True, ties="first")
    kind = reference_equivalence.Agnostic if learns else reference_equivalence.EstimatedProfiles
    assert_follows(RIVER, agent, lambda: kind(TRUTH, 0.05, not learns), first_ties=True)


@pytest.mark.slow
def test_class_doubling_never_fires_before_pair_doubling_and_meets_lemma_5():
    pooled = partial(agents.optimistic, laplace, pooling=js.equivalence.known_pooling(*TRUTH[:2]))
    learners = {
        "pair": pooled(),
        "both": pooled(stopping=[agents.pair_doubling, agents.class_doubling]),
        "class": agents.c_ucrl2(*TRUTH[:2], as_published=True),
    }
    results = sweep(RIVER, learners, 10**5, 50)
    np.testing.assert_array_equal(results.episodes["both"], results.episodes["pair"])
    t, n_classes = np.maximum(results.times, TRUTH.n_classes), TRUTH.n_classes
    assert (results.episodes["class"] <= n_classes * np.log2(8 * t / n_classes)).all()


@pytest.mark.slow
@pytest.mark.optimised
def test_the_defaults_give_the_reference_regret_and_the_printed_algorithm_gets_stuck():
    env, known = js.envs.ladder(), {"known_rewards": True}
    classes = js.equivalence.of(env).classes
    # The means are a prototype's, over 20 seeds, so each error is the spread over √20. The spreads
    # and the worst seeds are ours, on seeds 1000 to 1199. So is all of the "learned" figure.
    expected = {
        "tight": (agents.tight_ucrl(**known), Figure(1909, 30, 136, 2324)),
        "tight by class": (agents.tight_ucrl(classes, **known), Figure(646, 13, 60, 859)),
        "learned": (agents.c_ucrl2(**known), Figure(2100, 31, 442, 3562)),
        "by class": (agents.c_ucrl2(classes, **known), Figure(1613, 47, 209, 2406)),
    }
    learners = {label: agent for label, (agent, _) in expected.items()}
    learners["printed"] = agents.c_ucrl2(as_published=True, **known)
    results = sweep(env, learners, 10**6, 20, coverage=True)
    for label, (_, figure) in expected.items():
        assert_agrees(results.gap_regret[label][:, -1], figure)
    losing = {label: row.still_losing for label, row in results.summary().items()}
    assert losing.pop("printed") > 10
    assert not any(losing.values())
    assert all(results.agents[label].late_loss.max() < 0.005 * env.gain for label in expected)
    assert results.covered["tight"].all()
    assert results.covered["tight by class"].all()
    assert not results.covered["printed"][:, -1].any()
    assert results.clusters.keys() == results.misassigned.keys() == {"learned", "printed"}


@pytest.mark.slow
@pytest.mark.optimised
def test_the_audit_saves_an_agent_that_was_told_wrong_classes():
    env = js.envs.needle()
    wrong = js.equivalence.of(js.envs.needle(chance=0)).classes
    both = [agents.c_ucrl2(wrong, as_published=flag, known_rewards=True) for flag in (False, True)]
    results = sweep(env, both, 10**6, 20)
    audited, printed = results.summary().values()
    assert audited.still_losing == 0 < printed.still_losing
    assert next(iter(results.agents.values())).late_loss.max() < 0.005 * env.gain


@pytest.mark.slow
def test_the_audit_is_as_strict_when_all_rewards_are_small():
    ladder = js.envs.ladder()
    env, agent = (
        js.envs.tabular(dense(ladder), ladder.rewards / 100, reward_range=(0, 1)),
        agents.c_ucrl2(known_rewards=True),
    )
    assert only(sweep(env, agent, 4 * 10**6, 10).agents).late_loss.max() < 0.005 * env.gain


def test_the_diagnostics_describe_the_last_clusters():
    env, agent = js.envs.two_rooms(5), agents.c_ucrl2(as_published=True)
    run = js.simulate(env, agent, js.key(0), 5000)
    clusters, classes = np.asarray(agents.beliefs(run).classes), js.equivalence.of(env).classes
    majorities = [np.bincount(classes[clusters == label]).max() for label in np.unique(clusters)]
    assert (run.diagnostics["clusters"][0], run.diagnostics["clusters"][-1]) == (
        84,
        len(majorities),
    )
    assert run.diagnostics["misassigned"][-1] == pytest.approx(1 - sum(majorities) / 84)
    traced = jax.jit(lambda env: js.simulate(env, agent, js.key(0), 5000))(env)
    np.testing.assert_array_equal(traced.diagnostics["misassigned"], run.diagnostics["misassigned"])


@pytest.mark.parametrize(
    ("env", "width"), [(NOISY, 2.2), (js.envs.garnet(9, 1, 9), 3.5)], ids=["sparse", "dense"]
)
def test_coverage_is_the_same_for_a_ready_set_and_a_plain_function(env, width):
    def ready(estimate, delta):
        return l1_bounds(estimate, 1.0, width * estimate.visits**-0.5)  # often too small

    def plain(estimate, delta):
        rewards, ball = ready(estimate, delta)
        return Bounds(rewards, lambda bias: ball(bias))

    covered = sweep(
        env, [agents.optimistic(ready), agents.optimistic(plain)], 500, 40, coverage=True
    ).covered
    np.testing.assert_array_equal(*covered.values())
    assert 0 < covered["optimistic (ready)"][:, -1].mean() < 1
    assert (np.diff(covered["optimistic (ready)"].astype(int)) <= 0).all()


def test_coverage_changes_no_run_and_sees_a_reward_bound_that_is_too_low():
    agent = agents.optimistic(lambda estimate, delta: l1_bounds(estimate, 0.0, 2.0))
    checked = sweep(NOISY, agent, 1000, 10, coverage=True)
    np.testing.assert_array_equal(only(checked.regret), only(sweep(NOISY, agent, 1000, 10).regret))
    assert only(checked.summary()).covered == 0
    assert "covered" in str(checked.summary())


@pytest.mark.parametrize("base", [agents.c_ucrl2(), agents.tight_ucrl()], ids=["c_ucrl2", "tight"])
@pytest.mark.slow
def test_padding_changes_no_plan(base):
    run = js.simulate(RIVER, agents.ucrl2(), js.key(0), 3000)
    counts = tree_index(run.final_state.agent.counts, 0)

    def plan_with(spare):
        def pad(x, fill=0):
            return np.concatenate([x, np.full((spare, *x.shape[1:]), fill, x.dtype)])

        tables = jax.tree.map(pad, dataclasses.replace(counts, n_states=None))
        padded = dataclasses.replace(tables, successors=pad(counts.successors, -1), n_states=6)
        first = base.init(js.core.Spec(6 + spare, 2, 3))
        return jax.jit(base.plan)(first, padded, js.key(1), 3000)

    (state, plan), (padded_state, padded_plan) = plan_with(0), plan_with(3)
    np.testing.assert_allclose(padded_state.bias[:6], state.bias, 1e-5, 1e-5)
    assert jax.tree.map(float, padded_plan.notes) == pytest.approx(
        jax.tree.map(float, plan.notes), 1e-5
    )


@pytest.mark.parametrize(("support", "k"), [(None, 6), (3, 3), (99, 6)])
def test_the_support_is_the_k_of_the_radius(support, k):
    counts = js.Counts.from_dense(np.tile([500, 0, 0, 0, 0, 0], (6, 1, 1)), np.zeros((6, 1)))
    bounds = agents.ucrl2(support=support).confidence(js.confidence.Estimate.of(counts, 1), 0.05)
    moved = bounds.transitions(np.arange(6, dtype=np.float32)) / 5
    np.testing.assert_allclose(2 * moved, reference_equivalence.weissman(500, k, 0.05 / 12), 1e-5)


def test_changing_k_or_epsilon_does_not_recompile():
    def run(support, epsilon):
        return sweep(
            NOISY, agents.ucrl2(stopping="replan", support=support, epsilon=epsilon), 3000, 5
        )

    wide = run(5, 0)
    with compilations() as compiled:
        narrow = run(2, 0.5)
    assert not compiled
    assert (only(narrow.regret) != only(wide.regret)).any()
    assert "support=2, epsilon=0.5" in narrow.details()


def test_labels_tell_all_variants_apart():
    told = [(), TRUTH[:1], TRUTH[:2]]
    made = [
        make(*arguments, stopping=rule, **options)
        for rule in ("doubling", "replan")
        for make, choices, options in [
            (agents.ucrl2, told[:1], {"as_published": rule == "replan"}),
            (agents.c_ucrl2, told, {"as_published": True}),
            (agents.c_ucrl2, told, {}),
            (agents.tight_ucrl, told, {}),
        ]
        for arguments in choices
    ]
    abouts = [agent.describe() for agent in made]
    assert len({about.label for about in abouts}) == 20
    assert agents.c_ucrl2().describe().label == "C-UCRL2 (audited)"
    proven = [about.label for about in abouts if about.proof]
    assert proven == ["UCRL2 (Laplace)", "C-UCRL2 (known C, σ, as published)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"support": 0}, "support is 0"),
        ({"epsilon": -1, "stopping": "replan"}, "epsilon is -1"),
        ({"ties": "frist"}, "did you mean 'first'"),
        ({"stopping": "replanning"}, "did you mean 'replan'"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        agents.c_ucrl2(**options)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(TypeError, match="replan test needs the optimistic transitions"):
        sweep(RIVER, agents.optimistic(sorting_set, stopping=[agents.replan_test]), 10, 1)
    with pytest.raises(ValueError, match="coverage needs a finite world whose states"):
        sweep(js.problems.markov_order().env, agents.ucrl2(), 10, 1, coverage=True)
    with pytest.raises(TypeError, match="optimistic agent"):
        agents.beliefs(js.simulate(RIVER, agents.uniform(), js.key(0), 10))
