import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import jaxrl_sel as js
from tests import reference_worlds
from tests.support import (
    SHARED_WORLDS,
    dense,
    generators,
    needs_shared,
    random_rows,
    sweep,
)

DOORS = """# Two doors, a guess, and an end
discount: 0.9
values: cost
states: left right done
actions: listen guess
observations: L R

start exclude: done
T: listen identity
T: guess : * : done 1
O: * uniform
O: listen : left
0.8 0.2
O: listen : right : L 0.2
O: listen : right : R 0.8
R: listen : * : * : * 1
R: guess : right : * : * -10
R: * : done : * : * 0
"""

DATA = Path(__file__).parents[1] / "data"
# The hidden states of those files, restarts included: transitions [A, S, S] and rewards [A, S].
RESTART, THIRDS = [0.75, 0.25, 0, 0], [1 / 3, 1 / 3, 1 / 3, 0]
HIDDEN = {
    "kiln": (
        [
            [[0.3, 0.6, 0.1, 0], [0, 0.5, 0.5, 0], [0, 0, 1, 0], RESTART],
            [[0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 1], RESTART],
        ],
        [[-1, -1, -1, 0], [0, 10, -2, 0]],
    ),
    "ferry": (
        [
            [[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0.5, 0.5], THIRDS],
            [THIRDS, [0.75, 0, 0, 0.25], [1, 0, 0, 0], THIRDS],
        ],
        [[0, 0, 0.5, 0], [0, 0.25, 0, 0]],
    ),
    "pump": (
        [[[0.9, 0.1, 0], [0, 0.7, 0.3], [0, 0, 1]], [[1, 0, 0]] * 3],
        [[0, -1, -5], [-4, -4, -20]],
    ),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worlds")

    def read(text, name="doors.pomdp", **options):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return js.envs.read(folder / name, **options)

    return read


class Writer:
    """Writes random statements, and applies each to plain tables."""

    def __init__(self, rng, hidden):
        self.rng, self.hidden, self.lines = rng, hidden, []
        self.sizes = dict(zip("sao", [*rng.integers(2, 5, 2), 1], strict=True))
        self.sizes["o"] = int(rng.integers(2, 5)) if hidden else 1
        self.named = {axis: rng.random() < 0.5 for axis in "sao"}
        self.sign = rng.choice([1, -1])
        self.say("discount", ":", 0.95, "values:", "reward" if self.sign > 0 else "cost")
        for axis, kind in list(zip("sao", ("states", "actions", "observations"), strict=True))[
            : 2 + hidden
        ]:
            size = self.sizes[axis]
            self.say(
                f"{kind}:", *([f"{axis}-{i}" for i in range(size)] if self.named[axis] else [size])
            )
        self.start = self.write_start()
        self.T, self.R = self.distributions("T", "ass"), self.rewards()
        self.O = self.distributions("O", "aso") if hidden else None

    def say(self, *tokens):
        gaps = self.rng.choice([" ", "  ", "\t", "\n", " # a note: 1\n"], len(tokens))
        self.lines.append("".join(f"{token}{gap}" for token, gap in zip(tokens, gaps, strict=True)))

    def token(self, axis, i):
        return f"{axis}-{i}" if self.named[axis] and self.rng.random() < 0.7 else str(i)

    def head(self, name, axes):
        index = [
            slice(None) if self.rng.random() < 0.3 else self.rng.integers(self.sizes[x])
            for x in axes
        ]
        tokens = [
            "*" if i == slice(None) else self.token(x, i) for x, i in zip(axes, index, strict=True)
        ]
        return tuple(index), self.rng.choice([":", " : "]).join([name, *tokens])

    def write_start(self):
        n, form = self.sizes["s"], self.rng.integers(6)
        chosen = self.rng.permutation(n)[: 1 if form == 2 else self.rng.integers(1, n)]
        tokens, listed = [self.token("s", i) for i in chosen], np.isin(np.arange(n), chosen)
        weights = [np.ones(n), np.ones(n), listed, listed, ~listed, self.rng.dirichlet(np.ones(n))][
            form
        ]
        heads = ["", "start: uniform", "start:", "start include:", "start exclude :", "start:"]
        self.say(heads[form], *([] if form < 2 else tokens if form < 5 else weights))
        return weights / weights.sum()

    def distributions(self, name, axes):
        table = np.zeros([self.sizes[axis] for axis in axes])
        width, square = table.shape[-1], table.shape[1] == table.shape[2]
        self.say(f"{name}: * uniform")
        table[:] = 1 / width
        for form in self.rng.integers(6, size=6):
            index, head = self.head(
                name, axes[: 1 + (form >= 3) + (form == 0) * self.rng.integers(2)]
            )
            rows = random_rows(self.rng, table.shape[len(index) : 2], width, width)
            if form == 0:
                rows, tokens = 1 / width, ["uniform"]
            elif form == 1 and square:
                rows, tokens = np.eye(width), ["identity"]
            elif form == 3 and name == "T":
                rows, tokens = self.start, ["reset"]
            elif form == 4:
                self.say(head, ":*", 0)
                for y in np.flatnonzero(rows):
                    self.say(head, ":", self.token(axes[2], y), rows[y])
                tokens = None
            else:
                tokens = rows.ravel()
            if tokens is not None:
                self.say(head, *tokens)
            table[index] = rows
        return table

    def rewards(self):
        table = np.zeros([self.sizes[axis] for axis in "asso"])
        for depth in self.rng.integers(1 + self.hidden, 4 + self.hidden, size=8):
            index, head = self.head("R", "asso"[:depth])
            table[index] = values = self.rng.integers(-2, 3, table.shape[depth:]) * 1.5
            self.say(head, *map("{:+e}".format, values.ravel()))
        return self.sign * table


@pytest.mark.parametrize("hidden", [False, True], ids=["mdp", "pomdp"])
@given(generators)
@settings(max_examples=60)
def test_random_files_in_every_form_are_read_back(read, hidden, rng):
    file = Writer(rng, hidden)
    env = read("\n".join(file.lines), restart=False)
    states = env.origins if hidden else np.arange(env.n_states)
    observations = env.observations if hidden else 0 * states
    emissions = file.O[:, states, observations] if hidden else np.ones(file.T.shape[:2])
    transitions = (file.T[:, states][..., states] * emissions[:, None]).transpose(1, 0, 2)
    rewards = file.R[:, states][..., states, observations].transpose(1, 0, 2)
    np.testing.assert_allclose(dense(env), transitions, atol=1e-12)
    np.testing.assert_allclose(env.rewards, (transitions * rewards).sum(2), atol=1e-9)
    np.testing.assert_allclose(env.start, file.start[states] * emissions[0], atol=1e-12)


def test_an_absorbing_state_restarts_and_costs_are_negative_rewards(read):
    env = read(DOORS)
    assert (env.name, env.gain, env.units.ends, env.trap) == ("doors", None, [-1, 10], -1)
    assert js.solve(env).gain == pytest.approx(2.5)
    assert js.solve(read(DOORS, restart=False)).gain == pytest.approx(0)


@pytest.mark.parametrize(("text", "name"), [(DOORS, "a.POMDP"), ("S.#\n..G\n", "a.txt")])
def test_a_file_from_windows_is_the_same_world(read, text, name):
    ours, clean = read(text.replace("\n", " \r\n\r\n").encode("utf-8-sig"), name), read(text, name)
    np.testing.assert_array_equal(ours.moves, clean.moves)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.8 0.2", "0.8 0.1", "line 12: `O: listen : left` sums to 0.9"),
        ("0.8 0.2", "1.2 -0.2", "line 13: -0.2 is not a probability"),
        ("0.8 0.2", "0.8", "line 14: found 'O' in the place of number 2 of 2"),
        ("0.8 0.2", "0.8 0.2 0", "line 13: 0 is one number more"),
        ("0.8 0.2", "0,8 0,2", "line 13: found '0,8'"),
        ("* -10", "* nan", "line 17: found 'nan'"),
        ("guess : right", "guess : rihgt", "line 17: unknown state 'rihgt'; did you mean 'right'"),
        ("guess : right", "guess : 3", "line 17: '3' is not one of the states"),
        ("T: listen identity", "", "no line sets it, so `T: listen : left` sums to 0"),
        ("actions: listen guess", "", "line 9: there is no `actions:`"),
        ("left right done", "1e9", "line 4: the number of states must be whole"),
        ("values", "value", "line 3: unknown keyword 'value'; did you mean 'values'"),
    ],
)
def test_an_error_gives_the_line(read, old, new, message):
    with pytest.raises(ValueError, match=rf"doors\.pomdp: {message}"):
        read(DOORS.replace(old, new))


def test_a_certainty_replaces_that_of_an_earlier_wildcard_only(read):
    assert read(
        "states: 2 actions: 1 T: 0 : * : 0 1 T: 0 : 0 : 1 1"
    ).successors.ravel().tolist() == [1, 0]
    with pytest.raises(ValueError, match="sums to 2"):
        read("states: 2 actions: 1 T: 0 : 1 : 0 1 T: 0 : 0 : 0 1 T: 0 : 0 : 1 1")


def test_a_huge_table_is_refused_before_it_is_made_and_a_sparse_one_is_read(read):
    with pytest.raises(ValueError, match="the limit is"):
        read("states: 100000 actions: 2 T: * uniform")
    assert (
        read("states: 30000 actions: 2 T: * : * : * 0 T: * : * : 7 1", restart=False).n_states
        == 30000
    )


def test_a_mutated_file_gives_a_world_or_a_clear_error(read):
    rng, tokens = (
        np.random.default_rng(0),
        [*DOORS.split(" "), "", "-1", "99999999999", "1e400", "\0", "²"],
    )
    outcomes = set()
    for _ in range(600):
        mutated = DOORS.split(" ")
        for position in rng.integers(len(mutated), size=rng.integers(1, 3)):
            mutated[position] = tokens[rng.integers(len(tokens))]
        try:
            read(" ".join(mutated)[: rng.integers(3 * len(DOORS))])
            outcomes.add("read")
        except ValueError as error:
            assert "line" in str(error), error
            outcomes.add("refused")
    assert len(outcomes) == 2


def test_arrays_and_maps(read, tmp_path):
    river, path = js.envs.river_swim(4), tmp_path / "r.npz"
    np.savez(path, P=dense(river).transpose(1, 0, 2), R=river.rewards, layout="action_first")
    assert js.envs.read(path).gain == pytest.approx(river.gain)
    with pytest.raises(ValueError, match="not an npz file"):
        read(path.read_bytes()[:-30], "r.npz")
    np.savez(path, P=np.array([{}]), R=river.rewards)
    with pytest.raises(ValueError, match="not an npz file of plain arrays"):
        js.envs.read(path)
    assert read("S.G", "m.map", goal="teleport", success=1, slip=0).gain == pytest.approx(1 / 3)
    for text, message in [
        ("S.G\n\n..", "line 3 of the map has 2"),
        ("S . G", "line 1 of the map has ' '"),
        ("SG#G", "row 1, column 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text, "m.map")


@pytest.mark.parametrize("name", HIDDEN)
def test_files_in_the_classic_styles_load_with_no_trap(name):
    env = js.envs.read(DATA / f"{name}.POMDP")
    transitions, rewards = (np.swapaxes(table, 0, 1) for table in HIDDEN[name])
    by_hidden_state = dense(env) @ np.eye(len(rewards))[env.origins]
    np.testing.assert_allclose(by_hidden_state, transitions[env.origins], atol=1e-6)
    np.testing.assert_allclose(env.rewards, rewards[env.origins], atol=1e-12)
    assert env.trap == -1
    assert js.solve(env).gain == pytest.approx(reference_worlds.gain(transitions, rewards), 1e-5)


def test_an_end_that_does_not_restart_is_a_trap():
    env = js.envs.read(DATA / "kiln.POMDP", restart=False)
    assert env.trap >= 0
    assert env.origins[env.trap] == 3


@needs_shared
@pytest.mark.parametrize(
    "file", sorted((SHARED_WORLDS.parent / "pomdp").glob("*.POMDP")), ids=lambda f: f.stem
)
def test_the_classic_files_load_with_no_trap(file):
    env = js.envs.read(file)
    assert env.trap == -1
    assert np.ptp(js.solve(env).bias) > 0


@pytest.mark.slow
def test_a_selector_beats_chance_in_a_file(read):
    env = read(DOORS.replace("* -10", "* -10\nR: guess : left : * : * 10"))
    agents = {
        "select": js.agents.select(js.representations.orders(2, 2)),
        "uniform": js.agents.uniform(),
    }
    ours, chance = sweep(env, agents, 10**5, 2).agents.values()
    assert all(a > b + 0.2 for a, b in itertools.product(ours.late_reward, chance.late_reward))
