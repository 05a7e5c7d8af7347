"""Two confidence sets written outside the package, as a user would write them."""

import jax.numpy as jnp

from jaxrl_sel.confidence import Bounds, hoeffding_radius, l1_bounds, weissman_radius


def radii(estimate, delta):
    pair_delta, n = delta / (2 * estimate.n_groups), estimate.visits
    return hoeffding_radius(n, pair_delta), weissman_radius(n, estimate.n_states, pair_delta)


def own_set(estimate, delta):
    """The Laplace set again, from the ready L1 ball."""
    return l1_bounds(estimate, *radii(estimate, delta))


def sorting_set(estimate, delta):
    """The same set for a sparse world, with the textbook inner maximisation, which sorts."""
    bonus, radius = radii(estimate, delta)

    def maximise(bias):
        values = bias[estimate.successors]
        order = jnp.argsort(values, -1)
        values, p = (jnp.take_along_axis(x, order, -1) for x in (values, estimate.probabilities))
        kept = jnp.clip(p.cumsum(-1) - radius[..., None] / 2, 0, p)
        return bias.max() - (kept * (bias.max() - values)).sum(-1)

    return Bounds(estimate.rewards + bonus, maximise)
