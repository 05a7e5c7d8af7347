"""The native speed yardstick: UCRL2 with Laplace radii, hand-tuned in numba for one core.

It has sparse counts, warm-started planning and a xorshift generator. Keep it as it is, so that
ratios stay comparable. Mean rewards are unknown to the learner and paid without noise.
"""

import time

import numba
import numpy as np

DELTA = 0.05
DAMPING = 0.9


@numba.njit(fastmath=True)
def _plan(seen, counts, visits, reward_sums, t, bias, policy, noise):
    n_states, n_actions, width = counts.shape
    log_term = np.log(2 * n_states * n_actions / DELTA)
    log_subsets = n_states * np.log(2.0) + np.log1p(-(2.0 ** (1 - n_states)))
    reward = np.ones((n_states, n_actions))
    movable = np.ones((n_states, n_actions))
    for s in range(n_states):
        for a in range(n_actions):
            n = visits[s, a]
            if n > 0:
                scale, level = (1 + 1 / n) / n, 0.5 * np.log(n + 1) + log_term
                bonus = np.sqrt(scale * (level + np.log(2.0)) / 2)
                reward[s, a] = min(1.0, reward_sums[s, a] / n + bonus)
                movable[s, a] = np.sqrt(2 * scale * (level + log_subsets)) / 2
    backup = np.empty(n_states)
    for _ in range(10_000):
        top = bias.max()
        for s in range(n_states):
            backup[s] = -np.inf
            for a in range(n_actions):
                loss = 0.0
                if movable[s, a] < 1:
                    for i in range(width):
                        if counts[s, a, i] == 0:
                            break
                        cut, total = top - bias[seen[s, a, i]], 0.0
                        for j in range(width):
                            total += counts[s, a, j] * min(top - bias[seen[s, a, j]], cut)
                        loss = max(loss, total / visits[s, a] - movable[s, a] * cut)
                value = reward[s, a] + top - loss + noise[s, a]
                if value > backup[s]:
                    backup[s], policy[s] = value, a
        change = backup - bias
        bias += DAMPING * change
        bias -= bias.min()
        if change.max() - change.min() < 1 / np.sqrt(t + 1):
            break


@numba.njit(fastmath=True)
def _run(successors, cdf, rewards, start, horizon, seed):
    n_states, n_actions, width = successors.shape
    np.random.seed(seed)
    bits = np.uint64(np.random.randint(1, 2**62))
    seen = np.zeros(successors.shape, np.int32)
    counts = np.zeros(successors.shape, np.int32)
    visits = np.zeros(rewards.shape, np.int32)
    reward_sums = np.zeros(rewards.shape)
    bias, policy = np.zeros(n_states), np.zeros(n_states, np.int32)
    t, s = 0, start
    while t < horizon:
        noise = 1e-9 * np.random.random(rewards.shape)
        _plan(seen, counts, visits, reward_sums, t, bias, policy, noise)
        limit = visits + np.maximum(visits, 1)
        over = False
        while t < horizon and not over:
            bits ^= bits << np.uint64(13)
            bits ^= bits >> np.uint64(7)
            bits ^= bits << np.uint64(17)
            draw = np.float32(bits >> np.uint64(40)) * np.float32(2.0**-24)
            a, slot = policy[s], 0
            for i in range(width - 1):
                slot += draw >= cdf[s, a, i]
            following = successors[s, a, slot]
            slot = 0
            while counts[s, a, slot] > 0 and seen[s, a, slot] != following:
                slot += 1
            seen[s, a, slot] = following
            counts[s, a, slot] += 1
            visits[s, a] += 1
            reward_sums[s, a] += rewards[s, a]
            over = visits[s, a] >= limit[s, a]
            t, s = t + 1, following
    return reward_sums.sum()


def sparse_rows(transitions):
    """Successor indices and their cumulative probabilities, both [S, A, K]."""
    width = int((transitions > 0).sum(-1).max())
    successors = np.argsort(-transitions, axis=-1, kind="stable")[..., :width]
    cdf = np.take_along_axis(transitions, successors, -1).cumsum(-1)
    return successors.astype(np.int32), np.where(cdf > 1 - 1e-9, 2, cdf).astype(np.float32)


def measure(transitions, rewards, start, horizon, seeds):
    """Total reward of each seed, and steps per CPU second without compilation."""
    tables = (*sparse_rows(transitions), np.ascontiguousarray(rewards, float), start)
    _run(*tables, 10, 0)
    began = time.process_time()
    totals = np.array([_run(*tables, horizon, seed) for seed in range(seeds)])
    return totals, horizon * seeds / (time.process_time() - began)
