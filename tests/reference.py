"""Slow, plain NumPy learners in float64, which take the simulator's random draws."""

import math
from collections import Counter
from itertools import count

import jax
import numpy as np
from scipy.optimize import brentq

from jaxrl_sel.engine.keys import as_key, streams_of


class Draws:
    """The random numbers of one seed, by time."""

    def __init__(self, seed, horizon):
        streams = streams_of(jax.random.key(seed))
        hashed = jax.vmap(jax.random.fold_in, (None, 0))
        self.world, self.planning, self.acting = (
            np.asarray(hashed(stream, np.arange(horizon)))
            for stream in (streams.world, streams.planning, streams.acting)
        )

    def ties(self, t, n_states):
        key = as_key(*self.planning[t])
        return np.asarray(jax.random.uniform(key, (max(n_states, 3),), np.float32))

    def among(self, t, actions):
        """The one of these tied `actions` that an agent draws as it acts."""
        if len(actions) == 1:
            return actions[0]
        draw = float(jax.random.uniform(as_key(*self.acting[t]), (3,), np.float32)[0])
        return actions[int(draw * len(actions))]


def world_step(env, state, action, words):
    """The next state and the reward."""
    slots = env.moves.reshape(env.n_states, env.n_actions, -1, 5)[state, action]
    threshold, first, second = slots[words[0] % len(slots), :3]
    mean = env.rewards[state, action]
    reward = float((words[1] >> 8) / 2**24 < np.float32(mean)) if env.noise == "bernoulli" else mean
    return int(first if words[0] < threshold else second), reward


def most_hopeful(centre, radius, values):
    """Figure 2 of Jaksch et al.: add to the best state, and take from the worst ones."""
    order = np.argsort(-values, kind="stable")[::-1]
    p = centre.copy()
    p[order[-1]] = min(1, p[order[-1]] + radius / 2)
    for state in order[:-1]:
        p[state] = max(0, p[state] - max(0, p.sum() - 1))
    return p


class Ucrl2:
    def __init__(self, n_states, n_actions, delta, radii="laplace"):
        self.counts = np.zeros((n_states, n_actions, n_states), int)
        self.rewards = np.zeros((n_states, n_actions))
        self.bias, self.delta, self.radii, self.t = np.zeros(n_states), delta, radii, 1

    def radius_pair(self, n, n_groups):
        n_states, n_actions = self.rewards.shape
        if self.radii == "jaksch":
            return (
                math.sqrt(7 * math.log(2 * n_states * n_actions * self.t / self.delta) / (2 * n)),
                math.sqrt(14 * n_states * math.log(2 * n_actions * self.t / self.delta) / n),
            )
        d, subsets = self.delta / (2 * n_groups), max(2, 2**n_states - 2)
        return (
            math.sqrt((1 + 1 / n) * math.log(2 * math.sqrt(n + 1) / d) / (2 * n)),
            math.sqrt(2 * (1 + 1 / n) * math.log(math.sqrt(n + 1) * subsets / d) / n),
        )

    def samples(self, pair):
        """Counts of next states, the sum of rewards, and the number of distinct estimates."""
        return self.counts[pair], self.rewards[pair], self.rewards.size

    def hope(self, pair):
        """The optimistic reward and transition row."""
        counts, rewards, n_groups = self.samples(pair)
        if not (n := counts.sum()):
            return 1, most_hopeful(0.0 * counts, 2, self.bias)
        bonus, radius = self.radius_pair(n, n_groups)
        return min(1, rewards / n + bonus), most_hopeful(counts / n, radius, self.bias)

    def value(self, pair):
        reward, row = self.hope(pair)
        return reward + row @ self.bias

    def plan(self, ties):
        shape = self.rewards.shape
        while True:
            values = np.reshape([self.value(pair) for pair in np.ndindex(shape)], shape)
            change = values.max(1) - self.bias
            self.bias = self.bias + 0.9 * change
            self.bias -= self.bias.min()
            if np.ptp(change) < self.t**-0.5:
                break
        best = [np.flatnonzero(row >= row.max() - 2**-21 * (1 + row.max())) for row in values]
        self.policy = [tied[int(u * len(tied))] for tied, u in zip(best, ties, strict=False)]
        self.before = self.counts.sum(-1)

    def record(self, state, action, reward, following):
        self.counts[state, action, following] += 1
        self.rewards[state, action] += reward
        self.t += 1
        self.following = following

    def doubled(self, pair):
        return self.counts[pair].sum() - self.before[pair] >= max(1, self.before[pair])


class CUcrl2(Ucrl2):
    def __init__(self, truth, delta, as_published):
        super().__init__(*truth.classes.shape, delta)
        self.truth, self.as_published = truth, as_published

    def samples(self, pair):
        classes, profiles, n_classes = self.truth
        counts, used = np.zeros(len(classes), int), profiles[pair] >= 0
        for other in map(tuple, np.argwhere(classes == classes[pair])):
            counts[profiles[pair][used]] += self.counts[other][profiles[other][used]]
        return counts, self.rewards[classes == classes[pair]].sum(), n_classes

    def doubled(self, pair):
        members = self.truth.classes == self.truth.classes[pair]
        before = self.before[members].sum()
        by_class = self.counts[members].sum() - before >= max(1, before)
        return by_class or (not self.as_published and super().doubled(pair))


def run(env, learner, seed, horizon, first_ties=False):
    """[T, 4] the state, action, reward and episode number of each step."""
    draws, state, over, episode, steps = Draws(seed, horizon), env.start.argmax(), True, 0, []
    for t in range(horizon):
        if over:
            learner.plan(draws.ties(t, env.n_states) * (not first_ties))
            episode += 1
        action = learner.policy[state]
        following, reward = world_step(env, state, action, draws.world[t])
        learner.record(state, action, reward, following)
        steps.append((state, action, reward, episode))
        state, over = following, learner.doubled((state, action))
    return np.array(steps)


class ImedRl:
    """IMED-RL. Each pair starts with one step that pays 1/2 and leads anywhere."""

    def __init__(self, n_states, n_actions, offset):
        self.visits = np.zeros((n_states, n_actions), int)
        self.moves = np.full((n_states, n_actions, n_states), 1 / n_states)
        self.paid = {pair: Counter([0.5]) for pair in np.ndindex(self.visits.shape)}
        self.rewards = np.full(self.visits.shape, 0.5)
        self.bias, self.offset = np.zeros(n_states), offset

    def values(self):
        return (self.rewards + self.moves @ self.bias) / (self.visits + 1)

    def k_inf(self, pair, mean, most):
        """The least KL that lifts the law of r + bias(next state) to `mean`, by its dual."""
        rewards, times = np.array(list(self.paid[pair].items())).T
        chances = np.outer(times / times.sum(), self.moves[pair] / self.moves[pair].sum())
        excess = np.add.outer(rewards, self.bias) - mean

        def slope(x):
            return -(chances * excess / (1 - x * excess)).sum()

        end = 1 / (most - mean) - 0.01 / most
        x = end if slope(end) >= 0 else brentq(slope, 0, end)
        return (chances * np.log(1 - x * excess)).sum()

    def indices(self, state):
        values, most = self.values()[state], 1 + self.bias.max()
        indices = np.full(len(values), -np.inf)
        for action in np.flatnonzero(self.visits[state]):
            n = self.visits[state, action]
            indices[action] = math.log(n)
            if values[action] < values.max() - 1e-12:
                indices[action] += n * self.k_inf((state, action), values.max(), most)
                indices[action] += n * math.log(most) * self.offset
        return indices

    def record(self, state, action, reward, following):
        self.visits[state, action] += 1
        self.moves[state, action, following] += 1
        self.rewards[state, action] += reward
        self.paid[state, action][reward] += 1
        skeleton = self.visits >= np.log(np.maximum(self.visits.max(1, keepdims=True), 1)) ** 2
        for _ in range(3000):
            change = np.where(skeleton, self.values(), -np.inf).max(1) - self.bias
            self.bias = self.bias + 0.9 * change
            self.bias -= self.bias.min()
            if np.ptp(change) < 1e-3:
                break


class Blb:
    """Figure 1 of Maillard et al., or its repair, over windows of a world that shows one bit."""

    def __init__(self, env, lengths, delta, f, as_published, seed, horizon):
        self.env, self.lengths, self.delta, self.f = env, lengths, delta, f
        self.as_published, self.horizon, self.draws = as_published, horizon, Draws(seed, horizon)
        self.learners = [Ucrl2(2**k, 2, delta) for k in lengths]
        self.state = self.history = self.failures = self.refills = 0
        self.steps, self.exploring = [], []
        self.trace = {"lower_bounds": {}, "exploited": {}, "eliminated": {}}

    def run(self):
        """[T, 4] the state, action, reward and model of each step."""
        stages = count(1)
        while len(self.steps) < self.horizon:
            i = next(stages)
            self.stage(i, min(self.horizon, len(self.steps) + 2**i))
        return np.array(self.steps)

    def stage(self, i, end):
        models, exploration = range(len(self.lengths)), 2 ** (2 * i / 3)
        n = max(1, math.floor(exploration / len(models) + 1e-9))
        delta = 2 ** (1 - i) * self.delta / (2**i - (1 / len(models) + 1) * exploration + 4)
        scale = 34 * self.f(2**i - 1 + exploration) * math.sqrt(2 * math.log(n / delta) / n)
        bounds = [scale * 2**k if self.as_published else n**-0.5 for k in self.lengths]
        means = [self.play(j, delta, min(end, len(self.steps) + n), n, 0) / n for j in models]
        candidates = list(models)
        self.exploring += [True] * (len(self.steps) - len(self.exploring))
        while len(self.steps) < end:
            best, failures = max(candidates, key=lambda j: means[j] - 2 * bounds[j]), self.failures
            self.trace["lower_bounds"] |= {(i - 1, j): means[j] - 2 * bounds[j] for j in models}
            self.trace["exploited"].setdefault((i - 1, best), len(self.steps))
            self.play(best, delta, end, n, means[best] - 2 * bounds[best])
            self.exploring += [False] * (len(self.steps) - len(self.exploring))
            if self.failures > failures and len(self.steps) < self.horizon:
                self.trace["eliminated"].setdefault((i - 1, best), len(self.steps))
            candidates.remove(best)
            if not candidates:
                candidates, self.refills = list(models), self.refills + (len(self.steps) < end)

    def play(self, model, delta, end, grace, threshold):
        """One run, until the time `end` or a failed test. Returns the reward that it earned."""
        sizes = [2**k for k in self.lengths]
        if self.as_published:
            self.learners[model] = Ucrl2(sizes[model], 2, delta, "jaksch")
        learner, earned, over = self.learners[model], 0, True
        for length, t in enumerate(range(len(self.steps), end), 1):
            if over:
                learner.plan(self.draws.ties(t, sizes[model]))
            action = learner.policy[self.history % sizes[model]]
            following, reward = world_step(self.env, self.state, action, self.draws.world[t])
            history = (2 * self.history + following % 2) % max(sizes)
            for each, size in zip(self.learners, sizes, strict=True):
                each.record(self.history % size, action, reward, history % size)
            self.steps.append((self.state, action, reward, model))
            over, earned = learner.doubled((self.history % sizes[model], action)), earned + reward
            self.state, self.history = following, history
            if length > grace and earned / length < threshold:
                self.failures += 1
                break
        return earned


def assert_same_path(env, run, steps, diagnostic):
    """That a run recorded at every step took the reference's `steps`."""
    states, actions = steps[:, :2].T.astype(int)
    np.testing.assert_array_equal(run.diagnostics[diagnostic], steps[:, 3])
    np.testing.assert_allclose(run.reward, steps[:, 2].cumsum(), 1e-6, 1e-5)
    np.testing.assert_allclose(
        run.gap_regret, env.gaps[states, actions].cumsum(dtype=float), 1e-6, 1e-4
    )
    regret = (env.gain - env.rewards[states, actions]).cumsum()
    np.testing.assert_allclose(run.regret, regret, 1e-6, 1e-3)
    np.testing.assert_allclose(run.realised_regret, (env.gain - steps[:, 2]).cumsum(), 1e-6, 1e-3)
