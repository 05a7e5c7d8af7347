import sys

import pytest

from jaxrl_sel.commands import experiment

FULL = '''horizon = 1e4
seeds = [4, 17]

[[sweep]]
name = "maze"
agents = ["optimal", { name = "c_ucrl2", classes = true, profiles = true, label = "σ" }]
[sweep.world]
name = "grid_world"
text = """
S.#
..G
"""

[[sweep]]
horizon = 50
world = "markov_order"
[[sweep.agents]]
name = "blb"
models = [0, { name = "window", length = 2 }, { name = "lookup", table = [0, 1] }]
[[sweep.agents]]
name = "on"
model = 3
base = { name = "ucrl2", delta = 0.1 }
'''
SMALL = {"horizon": "10", "world": '"river_swim"', "agents": '["ucrl2"]'}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "e.toml").write_bytes(content)
        return experiment.read(tmp_path / "e.toml")

    return read


@pytest.mark.parametrize(
    "content",
    [FULL.encode(), FULL.replace("\n", " \r\n\r\n").encode("utf-8-sig")],
    ids=["clean", "from Windows"],
)
def test_every_form_of_entry(read, content):
    maze, bits = read(content)
    assert (maze.plan.name, maze.plan.env.n_states, maze.plan.times[-1]) == ("maze", 5, 10_000)
    assert list(maze.plan.agents) == ["optimal policy", "σ"]
    assert (bits.plan.name, bits.plan.times[-1], bits.plan.seeds.tolist()) == (
        "sweep-2",
        50,
        [4, 17],
    )
    blb, on = bits.plan.agents.values()
    assert [model.size for model in blb.models] == [1, 4, 2]
    assert (on.models[0].size, on.base.delta) == (8, 0.1)


def test_candidates_compose_and_decide_the_gain(read):
    text = """
    horizon = 10
    world = { name = "lock", length = 2, max_order = 1 }
    agents = "select"
    [[sweep]]
    models = [{ name = "orders", max_order = 1, of = { name = "action", first = 2 } }]
    [[sweep]]
    models = { name = "product", models = [0, "reward"] }
    """
    right, wrong = read(text.encode())
    assert (right.plan.env.markov, right.shown["metric"]) == ((False, True), "regret")
    assert (wrong.plan.env.markov, wrong.shown["metric"]) == ((False,), "average_reward")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": "3"}, "unknown key 'seed'; did you mean 'seeds'"),
        ({"world": '"riverswim"'}, "did you mean 'river_swim'"),
        ({"world": '{ nmae = "garnet" }'}, "did you mean 'name'"),
        ({"world": '{ name = "garnet", states = 3 }'}, "did you mean 'n_states'"),
        ({"world": '"grid_world"'}, "needs the option 'text'"),
        (
            {"agents": '["uniform", "UCLR2"]'},
            "agent 2: unknown agent 'UCLR2'; did you mean 'ucrl2'",
        ),
        ({"agents": '{ name = "ucrl2", detla = 0.1 }'}, "did you mean 'delta'"),
        ({"agents": '{ name = "ucrl2", lable = "x" }'}, "did you mean 'label'"),
        ({"agents": '{ name = "ucrl2", delta = "0.1" }'}, "must be a number"),
        ({"agents": '"blb"'}, "needs the option 'models'"),
        ({"agents": "[]"}, "no agents"),
        ({"horizon": "3e18"}, "from 1 to 2,000,000,000"),
        ({"horizon": "1,000"}, "line 1"),
        ({"sweep": "3"}, r"under \[\[sweep\]\]"),
    ],
)
def test_slips_are_named_in_one_line(read, changes, message):
    text = "".join(f"{key} = {value}\n" for key, value in (SMALL | changes).items())
    with pytest.raises(ValueError, match=rf"^\S*e\.toml: .*{message}.*\Z"):
        read(text.encode())


def test_a_key_below_a_header_and_another_encoding_are_named(read):
    with pytest.raises(ValueError, match="horizon is missing; move it above"):
        read(b'agents = "ucrl2"\n[world]\nname = "garnet"\nhorizon = 10')
    with pytest.raises(ValueError, match="not UTF-8"):
        read(FULL.encode("utf-16"))


def test_lists_of_values_make_labelled_agents_and_worlds_with_their_own_horizons(read):
    text = """
    horizon = [10, 20]
    world = { name = "river_swim", forward = [0.3, 0.6] }
    agents = [
        { name = "q_learning", step_size = [0.1, 0.2], epsilon = [0, 1], label = "Q" },
        { name = "on", model = "identity", base = { name = "ucrl2", delta = [0.5] } },
    ]
    """
    slow, fast = read(text.encode())
    assert (slow.plan.name, fast.shown["title"]) == (
        "results-forward-0.3",
        "RiverSwim-6, forward=0.6",
    )
    assert (slow.plan.times[-1], fast.plan.times[-1]) == (10, 20)
    assert slow.plan.env.gain < fast.plan.env.gain
    assert fast.plan.agents["Q, step_size=0.2, epsilon=0"].step_size == 0.2
    assert fast.plan.agents["UCRL2 (Laplace) on observation, delta=0.5"].base.delta == 0.5
    assert len(fast.plan.agents) == 5


def test_a_users_factories_are_found_beside_the_file(read, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_parts.py").write_text(
        "import jaxrl_sel as js\n"
        "def river(size): return js.envs.river_swim(size)\n"
        "def bold(env, share=0.1): return js.agents.ucrl2(share / env.n_states)\n"
    )
    text = """horizon = 10
    world = { name = "my_parts:river", size = 4 }
    agents = { name = "my_parts:bold", share = [1, 2] }"""
    (sweep,) = read(text.encode())
    assert [agent.delta for agent in sweep.plan.agents.values()] == [0.25, 0.5]
    for old, new, message in [
        (":bold", ":blod", "did you mean 'bold'"),
        ("my_parts:bold", "no_parts:bold", "No module named 'no_parts', beside this file"),
        (":bold", ".py:bold", "with no .py"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text.replace(old, new).encode())
