"""The chain and the budgets that a leap is given, and the form in which it works on them.

M is the number of nodes, and K the slots of each. G counts the groups of all rules, and two more:
one for a margin's terms, and last, one for all steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import gather, put

ROOMY = 128  # steps go uncounted only in stretches that use under 1 / ROOMY of each budget
LEAST_SLACK = 4 * ROOMY
NO_LIMIT = 1e30


class PolicyChain(NamedTuple):
    """A finite chain under a fixed policy. A slot is one way to take a step from a node.

    Attributes:
      probabilities: Of each slot, in float64. Each row sums to 1, and unused slots have 0.
      successors: The node that each slot leads to. Several slots may lead to the same.
    """

    probabilities: Float[Array, "M K"]
    successors: Int[Array, "M K"]


class Budget(NamedTuple):
    """How far one stop rule lets a leap go.

    Attributes:
      groups: The group of each slot's step. Those of unused slots must be in range too.
      steps: For each group, the first of its further steps on which the rule could fire, from 1.
    """

    groups: Int[Array, "M K"]
    steps: Int[Array, " groups"]


class Margin(NamedTuple):
    """A limit on a sum: over the steps of a leap, Σ (threshold - term) stays under `slack`.

    Attributes:
      terms: The mean term of each slot's step. Terms are in [0, 1], and depend only on the slot
        and on independent noise.
      threshold: A number in [0, 1].
      slack: From `LEAST_SLACK` to `NO_LIMIT`.
    """

    terms: Float[Array, "M K"]
    threshold: Float[Array, ""]
    slack: Float[Array, ""]


class Slots(NamedTuple):
    """A chain with two more nodes, and all its budgets in one list.

    The source, node M, leads to the present node and takes no step. The sink, node M + 1, ends the
    leap. A slot leads there if its group is nearly out of budget and not that of its whole node,
    since such a step could not be counted in any other way.

    Attributes:
      probabilities: Of each slot.
      successors: The next node, or the sink.
      widths: Each node's slots, up to the last that it uses.
      groups: Each slot's group under each of R rules, of which the last two are those added.
      uses: What the slot adds to its group's expected count in one step from the node.
      by_chance: Whether the node's group under each rule depends on the slot.
      budgets: Each group's, in float64.
      unseen: The most that each group may expect to take in steps that go uncounted.
    """

    probabilities: Float[Array, "M+2 K"]
    successors: Int[Array, "M+2 K"]
    widths: Int[Array, " M+2"]
    groups: Int[Array, "R M+2 K"]
    uses: Float[Array, "R M+2 K"]
    by_chance: Bool[Array, "R M+2"]
    budgets: Float[Array, " G"]
    unseen: Float[Array, " G"]

    @property
    def source(self) -> int:
        return len(self.widths) - 2

    @property
    def sink(self) -> int:
        return len(self.widths) - 1


def slots_of(
    chain: PolicyChain, node: Array, budgets: Sequence[Budget], margin: Margin, steps: Array
) -> Slots:
    """The arguments of `leap`, put together."""
    (n_nodes, n_slots), used = chain.probabilities.shape, chain.probabilities > 0
    alike = jnp.zeros(used.shape, np.int32)
    budgets = [*budgets, *(Budget(alike, jnp.reshape(x, 1)) for x in (NO_LIMIT, steps))]
    starts = np.cumsum([0, *(len(budget.steps) for budget in budgets[:-1])], dtype=np.int32)
    groups = jnp.stack([b.groups.astype(np.int32) for b in budgets]) + starts[:, None, None]
    limits = jnp.concatenate([budget.steps.astype(np.float64) for budget in budgets])

    highest = jnp.where(used, groups, 0).max(-1, keepdims=True)
    by_chance = jnp.any(used & (groups != highest), -1, keepdims=True)
    scarce = by_chance & (gather(limits, groups) < ROOMY)
    numbers = jnp.arange(1, n_slots + 1, dtype=np.int32)
    widths = jnp.where(used, numbers, 0).max(-1)
    # A sure step is put down as exactly 1, which the sum of the probabilities might not be.
    uses = jnp.where(by_chance, chain.probabilities * ~scarce, numbers == widths[:, None])
    uses = put(uses, chain.probabilities * margin.terms, len(budgets) - 2)

    def padded(table: Array, axis: int = 0) -> Array:
        return jnp.pad(table, [(0, 2 * (i == axis)) for i in range(table.ndim)])

    source = jnp.arange(n_nodes + 2) == n_nodes
    successors = jnp.where(scarce.any(0), n_nodes + 1, chain.successors)
    return Slots(
        probabilities=padded(chain.probabilities) + (source[:, None] & (numbers == 1)),
        successors=jnp.where(source[:, None], node, padded(successors)).astype(np.int32),
        widths=padded(widths) + source,
        groups=padded(groups, 1),
        uses=padded(uses, 1),
        by_chance=padded(by_chance[..., 0], 1),
        budgets=limits,
        unseen=put(limits, jnp.minimum(steps, margin.slack / 2), len(limits) - 1) / ROOMY,
    )


def node_after_sink(chain: PolicyChain, slots: Slots, counts: Array) -> Array:
    """Where the one step to the sink among `counts` [M, K] really led."""
    taken = (counts > 0) & (slots.successors[: slots.source] == slots.sink)
    return jnp.where(taken, chain.successors, 0).max()
