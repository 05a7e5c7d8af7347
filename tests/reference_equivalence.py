"""Slow, plain NumPy versions of the learners that use equivalence, and of their parts."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import rel_entr

from tests.reference import CUcrl2, Ucrl2


def hoeffding(n, d):
    return math.sqrt((1 + 1 / n) * math.log(2 * math.sqrt(n + 1) / d) / (2 * n))


def weissman(n, k, d):
    return math.sqrt(2 * (1 + 1 / n) * math.log(math.sqrt(n + 1) * (2**k - 2) / d) / n)


def kl_interval(p, n, d):
    def excess(q):
        return n * (rel_entr(p, q) + rel_entr(1 - p, 1 - q)) - math.log(2 * math.sqrt(n) / d)

    ends = (1e-300, 1 - 1e-16)
    return [brentq(excess, p, e, xtol=1e-15) if n and excess(e) > 0 else round(e) for e in ends]


def fill(lower, upper, unseen, missing, values):
    """The best row of a box whose `unseen` states share at most the mass `missing`."""
    row = lower.copy()
    for y in np.argsort(-values, kind="stable"):
        row[y] += min(
            1 - row.sum(), upper[y] - lower[y], missing - row[unseen].sum() if unseen[y] else 1
        )
    return row


def around_leaders(counts, rewards, support, delta, known_rewards):
    """The default clustering, one pair at a time, on `counts` [J, K]. Returns a set of sets."""
    n, share, clusters = counts.sum(1), delta / (3 * len(counts)), []
    rows, bands = -np.sort(-counts), np.digitize(n, [2, 20, 100, 500, 2500])

    def follows(j, leader):
        return (
            bands[j] == bands[leader]
            and abs(rows[j] / n[j] - rows[leader] / n[leader]).sum()
            <= weissman(n[j], support, share)
            and abs(rewards[j] - rewards[leader]) <= (not known_rewards) * hoeffding(n[j], share)
        )

    for j in np.argsort(-n, kind="stable"):
        if home := next((members for members in clusters if n[j] and follows(j, members[0])), None):
            home.append(j)
        else:
            clusters.append([j])
    return set(map(frozenset, clusters))


def cluster(counts, rewards, support, delta, known_rewards):
    """Algorithms 3 to 6, on `counts` [J, K]. Returns the clusters as a set of sets."""
    rows, n, size = -np.sort(-counts), counts.sum(1), len(counts)
    clusters = {j: [j] for j in range(size)}

    def slack(a, b, among):
        """-d(a, b) of the paper for two lists of pairs, or -1 if their rewards are apart."""
        share = delta / (2 * among)
        na, nb = n[a].sum(), n[b].sum()
        apart = abs(n[a] @ rewards[a] / na - n[b] @ rewards[b] / nb)
        if apart > (1e-12 if known_rewards else hoeffding(na, share) + hoeffding(nb, share)):
            return -1
        distance = abs(rows[a].sum(0) / na - rows[b].sum(0) / nb).sum()
        return weissman(na, support, share) + weissman(nb, support, share) - distance

    def valid(a, b):
        return all(slack([i], [j], size) >= 0 for i in a for j in b)

    among = None
    while among != len(clusters):
        among = len(clusters)
        for i in sorted((i for i in clusters if n[i]), key=lambda i: -n[clusters[i]].sum()):
            own = clusters[i]
            others = [k for k in clusters if k != i and n[k] and valid(own, clusters[k])]
            slacks = {k: slack(own, clusters[k], among) for k in others}
            if slacks and max(slacks.values()) >= 0:
                clusters[max(slacks, key=slacks.get)] += clusters.pop(i)
    return set(map(frozenset, clusters.values()))


class Tight(Ucrl2):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.n_seen, self.since = np.zeros((2, *self.rewards.shape), int)

    def plan(self, ties):
        self.boxes = {pair: self.box(pair) for pair in np.ndindex(self.rewards.shape)}
        super().plan(ties)

    def box(self, pair):
        counts, share = self.counts[pair], self.delta / (3 * self.rewards.size)
        n, k = counts.sum(), np.count_nonzero(counts)
        if k != self.n_seen[pair]:
            self.n_seen[pair], self.since[pair] = k, n + 1 - counts[counts > 0].min()
        wait = n - self.since[pair]
        missing = 1 - (share / (k * (k + 1))) ** (1 / wait) if wait else 1
        intervals = [kl_interval(c / max(n, 1), n, share / len(counts)) for c in counts]
        reward = kl_interval(self.rewards[pair] / max(n, 1), n, share)[1]
        return reward, (*np.array(intervals, float).T, counts == 0, missing)

    def hope(self, pair):
        reward, box = self.boxes[pair]
        return reward, fill(*box, self.bias)


class EstimatedProfiles(CUcrl2):
    """C-UCRL2(C) as printed, with ties in a profile going to the first state."""

    def samples(self, pair):
        classes = self.truth.classes
        members, counts = classes == classes[pair], np.zeros(len(classes), int)
        order = np.argsort(-self.counts[pair], kind="stable")
        counts[order] = -np.sort(-self.counts[members]).sum(0)
        return counts, self.rewards[members].sum(), len(np.unique(classes))


class Agnostic(EstimatedProfiles):
    def plan(self, ties):
        counts, labels = self.counts.reshape(self.rewards.size, -1), np.zeros(self.rewards.size)
        means = self.rewards.ravel() / np.maximum(counts.sum(1), 1)
        for members in cluster(counts, means, len(self.bias), self.delta, False):
            labels[list(members)] = min(members)
        self.truth = self.truth._replace(classes=labels.reshape(self.rewards.shape))
        super().plan(ties)


class Replanning(Ucrl2):
    """UCRL2 with the test of section 6, as printed or as repaired, and ε = 0."""

    def __init__(self, n_states, n_actions, delta, as_published):
        super().__init__(n_states, n_actions, delta)
        self.as_published, self.share, self.failures = as_published, delta / n_states**2, 0

    def plan(self, ties):
        super().plan(ties)
        rows = np.reshape(
            [self.hope(p)[1] for p in np.ndindex(self.before.shape)], self.counts.shape
        )
        self.targets, self.chances = rows.argmax(-1), rows.max(-1)
        self.surprises = [[] for _ in self.bias]

    def doubled(self, pair):
        y = self.targets[pair]
        if self.as_published:
            group, visits = self.targets == y, self.counts.sum(-1)
            surprise = (self.counts[..., y] / np.maximum(visits, 1) - self.chances)[group].sum()
            failed = abs(surprise) > group.sum() * hoeffding(visits[group].sum(), self.share)
        else:
            self.surprises[y].append((self.following == y) - self.chances[pair])
            failed = abs(np.mean(self.surprises[y])) > hoeffding(len(self.surprises[y]), self.share)
        self.failures += failed
        return failed or (not self.as_published and super().doubled(pair))
