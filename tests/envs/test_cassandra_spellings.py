"""Spellings that Cassandra files in public use have, beyond the format's description."""

import numpy as np
import pytest

import jaxrl_sel as js

MDP = """discount: 0.9
values: reward
states: s-1 s-2
actions: 2
T: 0
0.25 0.75
0.5 0.5
T: 1 : s-1
uniform
T: 1 : 1 : 0 1.0
R: 0 : s-1
-1 -2
R: 0 : s-2 : 0 -4
R: 1 : s-1 : * 3
R: 1 : s-2 : * 0
"""
REWARDS = np.array([[-1.75, 3], [-2, 0]])


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "world.pomdp").write_text(text, encoding="utf-8")
        return js.envs.read(path)

    return read


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        *(("reward", word) for word in ("rewards", "Reward")),
        *(("-1 -2", row) for row in ("-1-2", "- 1 - 2", "-1- 2", "-\n1 -\t2", "-10e-1-.2E+1")),
        ("-1 -2", "\N{MINUS SIGN}1.\N{MINUS SIGN}2."),
        ("0.25 0.75", "+ 0.25+0.75"),
        *(("0 -4", end) for end in ("0-4", "0 : -4", "0:- 4", "0 : * : -4", "0 : 0 -4", "0:*-4")),
        ("* 3", "* : 3"),
        ("* 0", "* : 0"),
        ("0 1.0", "0 : 1.0"),
        ("0 1.0", "0:1"),
        ("T: 0\n", "T: 0:\n"),
        ("\nuniform", " : uniform"),
        ("\n-1 -2", " : -1-2"),
        ("s-", "1-"),
        ("s-1", "-"),
    ],
)
def test_another_spelling_gives_the_same_world(read, usual, other):
    assert usual in MDP
    env = read(MDP.replace(usual, other))
    np.testing.assert_allclose(env.rewards, REWARDS, atol=1e-12)
    moves = env.table().transitions.toarray()
    np.testing.assert_array_equal(moves, [[0.25, 0.75], [0.5, 0.5], [0.5, 0.5], [1, 0]])


def test_costs_are_negative_rewards(read):
    np.testing.assert_allclose(read(MDP.replace("reward", "costs")).rewards, -REWARDS, atol=1e-12)


def test_observations_may_be_signs_and_have_a_colon_after_them(read):
    env = read(
        "states: 1\nactions: 1\nobservations: + -\nT: 0 identity\n"
        "O: 0 : 0 : + 0.25\nO: 0 : 0 : - : 0.75\nR: * : * : * : - 4\nR: * : * : * : + : -8"
    )
    assert js.solve(env).gain == pytest.approx(0.75 * 4 - 0.25 * 8)


@pytest.mark.parametrize(
    ("usual", "other", "message"),
    [
        ("-1 -2", "-1-2-3", "line 12: -3 is one number more"),
        ("-1 -2", "-1 - -2", "line 12: found '-'"),
        ("-1 -2", "-1--2", "line 12: found '-1--2'"),
        ("-1 -2", "-\n1-2\nR: 7", "line 14: '7' is not one of the actions"),
        ("0.25 0.75", "1.25-0.25", "line 6: -0.25 is not a probability"),
        ("0 1.0", "0 : 0 : 1.0", "line 10: "),
    ],
)
def test_a_wrong_file_is_refused_at_its_line(read, usual, other, message):
    with pytest.raises(ValueError, match=message):
        read(MDP.replace(usual, other))
