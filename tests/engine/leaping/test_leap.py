import re
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import stats

from jaxrl_sel.core.stop_rules import RewardTest
from jaxrl_sel.engine.leaping.budgets import budget_or_margin, sure_budgets
from jaxrl_sel.engine.leaping.leap import MAX_NODES, leap, workspace, worth_leaping
from jaxrl_sel.engine.leaping.samplers import Stream, uniforms
from jaxrl_sel.engine.leaping.slots import Budget, PolicyChain
from jaxrl_sel.ops.indexing import add, at
from jaxrl_sel.ops.kernel import can_force, one_kernel
from jaxrl_sel.ops.random import threefry

pytestmark = pytest.mark.optimised

M, K, G, RUNS = 7, 5, 8, 1000
LEVEL = 1e-5  # for each of about 300 comparisons
NEVER = 2**62
BY_NODE = np.repeat(np.arange(M, dtype=np.int32)[:, None], K, 1)


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


class Case(NamedTuple):
    """An episode from node 0, with two counting rules and a test of the mean reward."""

    probabilities: Any
    successors: Any
    steps: Any = NEVER
    node_budgets: Any = np.full(G, NEVER)
    groups: Any = 0 * BY_NODE
    group_budgets: Any = np.full(G, NEVER)
    rewards: Any = np.zeros((M, K))
    threshold: Any = 0.0
    earned: Any = 0.0


class Episode(NamedTuple):
    counts: Any
    node: Any
    leaps: Any
    single_steps: Any


def case(rows, node_budgets=(), group_budgets=(), **others):
    """From a list of (successor, weight) for each node. All cases have the same shapes."""
    probabilities, successors = np.zeros((M, K)), np.zeros((M, K), np.int32)
    for i, row in enumerate(rows + [[(0, 1)]] * (M - len(rows))):
        successors[i, : len(row)], probabilities[i, : len(row)] = zip(*row, strict=True)
    probabilities /= probabilities.sum(1, keepdims=True)
    first, second = (np.array([*x, *[NEVER] * (G - len(x))]) for x in (node_budgets, group_budgets))
    return Case(probabilities, successors, node_budgets=first, group_budgets=second, **others)


def episode(key, c, tables):
    """Leaps, and single steps after each that was short, until a rule fires."""
    chain, test = PolicyChain(c.probabilities, c.successors), RewardTest(c.threshold, 0)

    def left(counts):
        spent = (((g == jnp.arange(G)[:, None, None]) * counts).sum((1, 2)) for g in rules)
        by_node, by_group = (b - n for b, n in zip(budgets, spent, strict=True))
        return by_node, by_group, counts.sum(), c.earned + (counts * c.rewards).sum()

    def going(by_node, by_group, t, earned):
        return (
            (by_node.min() > 0) & (by_group.min() > 0) & (t < c.steps) & ~test.fires(0, t, earned)
        )

    def step(carry):
        (by_node, by_group, t, earned), counts, node, _ = carry
        u = uniforms(Stream(key + 1, t), 1)[0][0]
        k = (at(ends, node) < u * at(ends, node)[-1]).sum()
        by_node, by_group = add(by_node, -1, node), add(by_group, -1, at(c.groups, node, k))
        tallies = by_node, by_group, t + 1, earned + at(c.rewards, node, k)
        return tallies, add(counts, 1, node, k), at(c.successors, node, k), carry[3] + 1

    def turn(carry):
        last, tables = carry
        by_node, by_group, t, earned = left(last.counts)
        sure = sure_budgets(test, t[None], earned[None], c.steps - t)
        sure, margin = budget_or_margin(sure, c.threshold, t[None], earned[None], c.rewards)
        limits = [Budget(BY_NODE, by_node), Budget(c.groups, by_group), Budget(0 * BY_NODE, sure)]
        own = jnp.stack(threefry(key, last.leaps))
        done, tables = leap(own, chain, last.node, limits, c.steps - t, tables, margin)
        counts, wait = last.counts + done.counts, 50 * (done.counts.sum() < 50)
        _, counts, node, n = lax.while_loop(
            lambda x: going(*x[0]) & (x[3] < wait), step, (left(counts), counts, done.node, 0)
        )
        return Episode(counts, node, last.leaps + 1, last.single_steps + n), tables

    rules, budgets = (BY_NODE, c.groups), (c.node_budgets, c.group_budgets)
    ends = jnp.cumsum(c.probabilities, 1)
    first = Episode(jnp.zeros((M, K), np.int64), jnp.int32(0), jnp.int64(0), jnp.int64(0))
    return lax.while_loop(
        lambda x: going(*left(x[0].counts)) & (x[0].leaps < 5000), turn, (first, tables)
    )


def episodes(c, tables):
    def one(tables, seed):
        return episode(jnp.stack([jnp.uint32(7), 2 * seed]), c, tables)[::-1]

    return lax.scan(one, tables, jnp.arange(RUNS, dtype=np.uint32))[1]


@cache
def program():
    def whole(*arguments):
        assert can_force(jax.make_jaxpr(episodes)(*arguments).jaxpr)
        return one_kernel(episodes, *arguments)

    return jax.jit(whole).lower(CASES["dense"], workspace(M, 2 * G + 1)).compile()


def leaped(c, rubbish=0):
    tables = jax.tree.map(lambda x: np.full(x.shape, rubbish, x.dtype), workspace(M, 2 * G + 1))
    return jax.tree.map(np.asarray, program()(c, tables))


@cache
def stepped(name):
    """The counts and last nodes of plain stepping."""
    c, rng, runs = CASES[name], np.random.default_rng(0), np.arange(RUNS)
    counts, nodes, earned = (
        np.zeros((RUNS, M * K), int),
        np.zeros(RUNS, int),
        np.full(RUNS, c.earned),
    )
    by_node, by_group = (np.tile(x, RUNS) for x in (c.node_budgets, c.group_budgets))
    ends, t = (c.probabilities.cumsum(1) + np.arange(M)[:, None]).ravel(), 0
    while len(runs) and t < c.steps:
        node, t = nodes[runs], t + 1
        slot = np.searchsorted(ends, node + rng.random(len(runs)))
        first, second = G * runs + node, G * runs + c.groups.take(slot)
        counts[runs, slot] += 1
        by_node[first] -= 1
        by_group[second] -= 1
        earned[runs] += c.rewards.take(slot)
        nodes[runs] = c.successors.take(slot)
        runs = runs[
            (by_node[first] > 0) & (by_group[second] > 0) & (earned[runs] >= c.threshold * t)
        ]
    return counts.reshape(RUNS, M, K), nodes


def least_p_value(ours, theirs):
    """Of two-sample tests on each slot's count, each node's, the length and the last node."""

    def figures(counts, nodes):
        return [*counts.reshape(RUNS, -1).T, *counts.sum(2).T, counts.sum((1, 2)), nodes]

    pairs = zip(figures(*ours[:2]), figures(*theirs), strict=True)
    return min(stats.ks_2samp(*pair, method="asymp").pvalue for pair in pairs)


def assert_consistent(c, runs):
    """Flows balance exactly, nothing overran, and some rule has fired."""
    arrivals = np.einsum("rmk,mkn->rn", runs.counts, np.eye(M, dtype=int)[c.successors])
    ends = np.eye(M, dtype=int)
    np.testing.assert_array_equal(arrivals - runs.counts.sum(2), ends[runs.node] - ends[0])
    assert runs.counts.min() >= 0 and not runs.counts[:, c.probabilities == 0].any()
    lengths, members = runs.counts.sum((1, 2)), np.eye(G, dtype=int)
    left = [
        budgets - np.einsum("rmk,mkg->rg", runs.counts, members[groups])
        for groups, budgets in [(BY_NODE, c.node_budgets), (c.groups, c.group_budgets)]
    ]
    least = np.column_stack([*left, c.steps - lengths]).min(1)
    slack = c.earned + (runs.counts * c.rewards).sum((1, 2)) - c.threshold * lengths
    assert least.min() >= 0 and slack.min() >= -1
    assert ((least == 0) | (slack < 0)).all()


def river(n, up, down):
    return [[(max(i - 1, 0), down), (i, 1 - up - down), (min(i + 1, n - 1), up)] for i in range(n)]


def two_rooms(door):
    first = [[(0, 1), (1, 2)], [(0, 2), (2, 1)], [(0, 1), (1, 1), (3, door)]]
    return [*first, [(4, 1), (3, 1)], [(3, 3), (5, 1)], [(3, 1), (0, 2 * door)]]


_rng = np.random.default_rng(1)
DENSE = [list(enumerate(_rng.dirichlet(np.ones(K) * 2))) for _ in range(K)]
COIN = [[(0, 3), (0, 1), (1, 2)], [(0, 1), (1, 1), (1, 2)]]  # each node has half of the steps
WINS = np.zeros((M, K))
WINS[0, 0] = WINS[1, 2] = 1  # so the gain is 1/2
CASES = {
    "dense": case(DENSE, [1500, 1400, 1600, 1500, 1450]),
    "periodic": case(
        [
            [(1, 1), (2, 2)],
            [(3, 1), (4, 1)],
            [(3, 1), (4, 4)],
            [(0, 1)],
            [(0, 1), (5, 1)],
            [(2, 1)],
        ],
        steps=6001,
    ),
    "slowly mixing": case(two_rooms(0.004), [2000] * 6),
    "multichain": case(
        [
            [(0, 9), (1, 1), (3, 2), (5, 1)],
            [(2, 1), (1, 1)],
            [(1, 1)],
            [(4, 1)],
            [(3, 1), (4, 2)],
            [(5, 1)],
        ],
        [50, 3000, 1500, 1000, 2000, 5000],
    ),
    "transient": case(
        [[(1, 1), (0, 1)], [(0, 5), (2, 1)], [(0, 1), (3, 0.01)], *[[(3, 1), (4, 2), (5, 1)]] * 3],
        [4000, 4000, 4000, 900, 1800, 900],
    ),
    "nodes nearly out of budget": case(river(6, 0.1, 0.4), [6000, 6000, 400, 100, 20, 3]),
    "slots nearly out of budget": case(
        [[(0, 1), (1, 1), (1, 0.002), (2, 0.1)], [(0, 2), (2, 1), (0, 0.001)], [(0, 1), (2, 1)]],
        groups=np.int32([[0, 0, 1, 2, 0], [0, 3, 4, 0, 0], [3, 0, 0, 0, 0]] + [[0] * K] * 4),
        group_budgets=[5000, 4, 200, 1400, 1],
    ),
    "a falling mean": case(COIN, rewards=WINS, threshold=0.75, earned=2000.0),
}


@pytest.mark.parametrize("name", CASES)
def test_episodes_have_the_law_of_plain_stepping(name):
    runs = leaped(CASES[name])
    assert_consistent(CASES[name], runs)
    assert runs.single_steps.sum() < 0.2 * runs.counts.sum()
    assert least_p_value(runs, stepped(name)) > LEVEL


@pytest.mark.parametrize("name", CASES)
def test_the_comparison_sees_a_planted_bias(name):
    tilted = CASES[name].probabilities * [1.03, 1, 1, 1, 1]
    runs = leaped(CASES[name]._replace(probabilities=tilted / tilted.sum(1, keepdims=True)))
    assert least_p_value(runs, stepped(name)) < LEVEL


def test_a_huge_episode_has_the_mean_and_variance_of_the_central_limit():
    c = case(DENSE, steps=10**18 + 1)
    runs = leaped(c)
    assert_consistent(c, runs)
    assert runs.leaps.mean() < 25
    chain = c.probabilities[:K]
    share = np.linalg.matrix_power(chain, 64)[0]
    share /= share.sum()
    fundamental = np.linalg.inv(np.eye(K) - chain + share)
    variances = share * (2 * fundamental.diagonal() - 1 - share)
    z = (runs.counts.sum(2)[:, :K] - c.steps * share) / np.sqrt(c.steps * variances)
    assert stats.kstest(z, "norm").pvalue.min() > LEVEL


def test_a_door_of_chance_1e_20_is_taken_as_often_as_it_should_be():
    c = case([[(1, 1)], [(0, 1), (2, 8e-20)], [(2, 1)]], steps=4 * 10**18)
    runs = leaped(c)
    assert_consistent(c, runs)
    waits = runs.counts[runs.node == 2, 1, 0] * 8e-20
    assert stats.binomtest(len(waits), RUNS, -np.expm1(-0.16)).pvalue > LEVEL
    assert stats.kstest(waits, stats.truncexpon(0.16).cdf).pvalue > LEVEL


@pytest.mark.parametrize(
    "c",
    [
        case(two_rooms(1e-15), [10**17] * 6),
        case(
            [[(i, 1), (i + 1, 1e-14)] for i in range(6)] + [[(6, 1), (0, 1e-14)]], steps=2 * 10**16
        ),
        case([[(0, 1), (1, 1e-15)], [(0, 1)]], [10**18, 20]),
        case(
            [[(0, 1), (0, 1e-15)]],
            groups=np.eye(M, K, 1, np.int32),
            group_budgets=[NEVER, 9],
        ),
        case(COIN, rewards=WINS, threshold=0.5 - 1e-6, earned=3e7, steps=10**18),
    ],
    ids=["metastable", "slow ring", "rare node", "rare slot", "mean just above its threshold"],
)
def test_long_episodes_need_few_leaps(c):
    runs = leaped(c)
    assert_consistent(c, runs)
    assert np.median(runs.counts.sum((1, 2))) > 10**15
    assert runs.leaps.mean() < 200


def test_what_the_workspace_holds_does_not_matter():
    c = CASES["transient"]
    np.testing.assert_array_equal(leaped(c, rubbish=3).counts, leaped(c).counts)


def test_a_leap_copies_no_table():
    text = program().as_text()
    loops = set(re.findall(r"body=(%[\w.-]+)", text))
    bodies = "".join(part for part in text.split("\n\n") if part.split(" ")[0] in loops)
    table = rf"\[{M + 2},({M + 2}|{2 * G + 3}|{K})\]\S* "
    assert re.search(table + "fusion", bodies)
    assert not re.search(table + r"copy\(", bodies)


def test_a_leap_is_not_worth_it_if_the_episode_must_soon_end():
    wide, narrow = (Budget(BY_NODE, np.full(G, n)) for n in (NEVER, 100))
    assert worth_leaping([wide], 10**6, 10**4)
    assert not worth_leaping([wide], 10**3, 10**4)
    assert not worth_leaping([wide, narrow], 10**6, 10**4)


def test_too_many_nodes_and_narrow_floats_are_refused():
    with pytest.raises(ValueError, match="at most 1,024 states"):
        workspace(MAX_NODES + 1, 1)
    chain = PolicyChain(np.ones((1, 1), np.float32), np.zeros((1, 1), np.int32))
    with pytest.raises(TypeError, match="float64"):
        leap(np.zeros(2, np.uint32), chain, 0, [], 10, workspace(1, 0))
