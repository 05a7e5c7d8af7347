import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.confidence import laplace
from jaxrl_sel.equivalence import known_pooling
from tests import reference, reference_worlds
from tests.support import Figure, assert_agrees, needs_shared, only, shared_world, sweep

HORIZON = 3000
WORLDS = {
    "river": js.envs.river_swim(6),
    "noisy": js.envs.garnet(5, 3, 2, noise="bernoulli"),
    "dense": js.envs.garnet(10, 2, 10),
}


@pytest.mark.parametrize(
    ("world", "radii"),
    [("river", "laplace"), ("noisy", "laplace"), ("noisy", "jaksch"), ("dense", "laplace")],
)
def test_ucrl2_follows_the_numpy_reference(world, radii):
    env, agent = WORLDS[world], js.agents.ucrl2(0.1, radii)
    for seed in range(3):
        learner = reference.Ucrl2(env.n_states, env.n_actions, 0.1, radii)
        steps = reference.run(env, learner, seed, HORIZON)
        run = js.simulate(env, agent, js.key(seed), HORIZON, checkpoints=HORIZON)
        reference.assert_same_path(env, run, steps, "episodes")
        counts = run.final_state.agent.counts
        np.testing.assert_array_equal(counts.visits[0], learner.counts.sum(-1))
        np.testing.assert_allclose(counts.rewards.value()[0], learner.rewards, 1e-5)


def test_c_ucrl2_as_published_follows_the_numpy_reference():
    env = js.envs.river_swim(6, noise="bernoulli")
    truth = js.equivalence.of(env)
    agent = js.agents.c_ucrl2(truth.classes, truth.profiles, as_published=True)
    for seed in range(3):
        steps = reference.run(env, reference.CUcrl2(truth, 0.05, True), seed, HORIZON)
        run = js.simulate(env, agent, js.key(seed), HORIZON, checkpoints=HORIZON)
        reference.assert_same_path(env, run, steps, "episodes")


def assert_regrets_agree(env, figures):
    agents = {radii: js.agents.ucrl2(radii=radii) for radii in figures}
    regret = sweep(env, agents, 10**5, 100).regret
    for radii, figure in figures.items():
        assert_agrees(regret[radii][:, -1], figure)


# The means and errors are those of experiments/native.py for Laplace radii, and of statisticalRL
# for Jaksch's. The spreads and the worst seeds are ours, on seeds 1000 to 1399.
IN_STATISTICALRL_WORLDS = {
    "srl-river-swim-6": {
        "laplace": Figure(2048, 40, 359, 3088),
        "jaksch": Figure(36_017, 807, 4322, 50_436),
    },
    "srl-grid-4-room": {
        "laplace": Figure(4310, 12, 110, 4566),
        "jaksch": Figure(7085, 11, 35, 7191),
    },
    "srl-grid-2-room": {
        "laplace": Figure(4302, 2, 22, 4360),
        "jaksch": Figure(4586, 3, 12, 4627),
    },
}
IN_OUR_WORLDS = {
    # The same river, with its two actions in our order.
    "slow-river-6": IN_STATISTICALRL_WORLDS["srl-river-swim-6"],
    # All four numbers are from 400 seeds of experiments/native.py.
    "four-rooms-7-teleport": {"laplace": Figure(4969, 4, 71, 5130)},
}


@pytest.mark.slow
@pytest.mark.parametrize("world", IN_OUR_WORLDS)
@pytest.mark.optimised
def test_regret_agrees_with_other_implementations_in_our_worlds(world):
    assert_regrets_agree(js.envs.tabular(*reference_worlds.WORLDS[world]), IN_OUR_WORLDS[world])


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("world", IN_STATISTICALRL_WORLDS)
@pytest.mark.optimised
def test_regret_agrees_with_other_implementations(world):
    assert_regrets_agree(shared_world(world)[0], IN_STATISTICALRL_WORLDS[world])


@pytest.mark.slow
@pytest.mark.optimised
def test_known_structure_and_rewards_give_the_reference_regret():
    env = js.envs.four_rooms(7, goal="teleport")
    truth = js.equivalence.of(env)
    agents = {
        "plain": js.agents.ucrl2(known_rewards=True),
        "pooled": js.agents.optimistic(
            laplace, pooling=known_pooling(*truth[:2]), known_rewards=True
        ),
        "default": js.agents.c_ucrl2(truth.classes, truth.profiles, known_rewards=True),
        "tight": js.agents.tight_ucrl(truth.classes, truth.profiles, known_rewards=True),
    }
    regret = sweep(env, agents, 10**5, 100).regret
    # The means are a prototype's, over 20 seeds, so each error is the spread over √20. The spreads,
    # the worst seeds and all of "default" are ours, on seeds 1000 to 1399.
    figures = {
        "plain": Figure(4065, 19, 85, 4313),
        "pooled": Figure(465, 11, 49, 611),
        "default": Figure(262, 1, 19, 317),
        "tight": Figure(34, 2.9, 13, 67),
    }
    for label, figure in figures.items():
        assert_agrees(regret[label][:, -1], figure)
    assert regret["default"][:, -1].mean() < 465


def test_the_optimistic_gain_is_never_below_the_true_gain():
    env = WORLDS["river"]
    results = sweep(env, js.agents.ucrl2(), 10**5, 50)
    gains = only(results.optimistic_gain)
    assert env.gain <= gains.min() <= gains[:, -1].max() < env.gain + 0.1
    spans = only(results.optimistic_span)
    assert 0 < spans[:, -1].min() <= spans.max() <= js.diameter(env)  # as UCRL2's proof shows


def test_labels_say_which_variant_runs():
    truth = js.equivalence.of(WORLDS["river"])[:2]
    assert js.agents.ucrl2().describe().label == "UCRL2 (Laplace)"
    assert "known rewards" in js.agents.ucrl2(known_rewards=True).describe().label
    assert "as published" in js.agents.c_ucrl2(*truth, as_published=True).describe().label
    assert "as published" not in js.agents.c_ucrl2(*truth).describe().label


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta": 0}, "strictly between 0 and 1"),
        ({"delta": float("nan")}, "strictly between 0 and 1"),
        ({"radii": "laplase"}, "did you mean 'laplace'"),
        ({"known_rewards": "no"}, "true or false"),
        ({"max_sweeps": 0}, "whole number from 1"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        js.agents.ucrl2(**options)
