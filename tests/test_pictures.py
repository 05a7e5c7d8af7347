import dataclasses

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxrl_sel as js
from jaxrl_sel.core import Description
from tests.support import sweep

ENV = js.envs.grid_world("S.#\n..G")


def axes():
    return Figure().add_subplot()


@pytest.mark.parametrize("wall_states", [False, True])
def test_arrows_point_the_way_of_the_policy(wall_states):
    env = js.envs.grid_world("S.#\n..G", wall_states=wall_states)
    (arrows,) = js.pictures.policy(env, ax=axes()).collections
    steps = {
        (x, y): (u, v) for x, y, u, v in zip(arrows.X, arrows.Y, arrows.U, arrows.V, strict=True)
    }
    assert len(steps) == 5
    assert (steps[1, 0], steps[1, 1]) == ((0, 1), (1, 0))  # down, and then right to the goal


def test_pairs_share_a_colour_just_when_they_share_a_label():
    truth = js.equivalence.of(ENV).classes

    def colours(labels):
        ax = js.pictures.classes(ENV, labels, ax=axes())
        ax.figure.canvas.draw()
        return ax.collections[0].get_facecolors()

    for labels in truth, np.arange(20).reshape(5, 4) // 2 * 7:
        same = (colours(labels)[:, None] == colours(labels)).all(-1)
        np.testing.assert_array_equal(same, labels.reshape(-1, 1) == labels.ravel())
    np.testing.assert_array_equal(colours(9 - truth), colours(None))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="only a grid world"):
        js.pictures.classes(js.envs.river_swim())
    with pytest.raises(ValueError, match=r"actions has shape \(2,\)"):
        js.pictures.policy(ENV, [0, 1])
    with pytest.raises(TypeError, match="cannot be drawn; give the results"):
        js.pictures.shares(ENV)


def test_a_problem_is_drawn_as_its_world():
    problem = js.problem(ENV, [js.representations.identity(ENV.n_states)])
    ours, theirs = (js.pictures.policy(env, ax=axes()).collections[0] for env in (problem, ENV))
    np.testing.assert_array_equal([ours.U, ours.V], [theirs.U, theirs.V])
    ours, theirs = (js.pictures.classes(env, ax=axes()).collections[0] for env in (problem, ENV))
    np.testing.assert_array_equal(ours.get_facecolors(), theirs.get_facecolors())


RIVER = js.envs.river_swim(4)
MODELS = [js.representations.identity(4), js.representations.lookup([0, 0, 1, 1])]


def drawn(ax):
    ax.figure.draw_without_rendering()
    shapes = [path.vertices for part in ax.collections for path in part.get_paths()]
    return shapes, [image.get_array().filled(np.nan) for image in ax.images]


@pytest.mark.parametrize(
    ("make", "picture"),
    [(js.agents.select, js.pictures.weights), (js.agents.blb, js.pictures.stages)],
)
def test_a_run_and_a_selector_with_no_description_are_drawn_like_any_sweep(make, picture):
    results = sweep(RIVER, {"it": make(MODELS)}, 500, [3], cores=1)
    run = js.simulate(RIVER, make(MODELS), js.key(3), 500)
    agent = dataclasses.replace(results.agents["it"], description=Description("Mine"))
    bare = dataclasses.replace(results, agents={"it": agent})
    for draw in js.pictures.shares, picture:
        for other in run, bare:
            np.testing.assert_equal(drawn(draw(other, ax=axes())), drawn(draw(results, ax=axes())))
    winner = f"model {run.diagnostics['leader'][-1]}"
    assert bare.summary()["it"].winner == bare.policy().name == winner
    with pytest.raises(ValueError, match="leave out label and seed"):
        picture(run, seed=3)
    with pytest.raises(ValueError, match="a batch of runs"):
        picture(dataclasses.replace(run, reward=np.zeros((2, len(run.times)))))
