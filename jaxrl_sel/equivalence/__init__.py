"""State-action equivalence (Asadi and Maillard 2018), as pure functions.

The *profile* of a state-action pair is its next-state distribution, sorted in decreasing order.
Pairs with the same profile and mean reward form a *class*. An agent learns faster if it *pools*
the samples of a class, and it can learn the classes by *clustering* the pairs.
"""

from jaxrl_sel._util.jax_defaults import export_under_defaults
from jaxrl_sel.equivalence.clustering import cluster
from jaxrl_sel.equivalence.given import known_pooling
from jaxrl_sel.equivalence.pooling import pool
from jaxrl_sel.equivalence.profiles import profile, similar, sorted_rows, transport_distance
from jaxrl_sel.equivalence.structure import Structure, misassigned, of, partition
from jaxrl_sel.equivalence.theory import regret_bound

__all__ = [
    "Structure",
    "cluster",
    "known_pooling",
    "misassigned",
    "of",
    "partition",
    "pool",
    "profile",
    "regret_bound",
    "similar",
    "sorted_rows",
    "transport_distance",
]

export_under_defaults(globals())
