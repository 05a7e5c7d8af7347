"""Value iteration that builds a confidence set for only the pairs that may be the best."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array, T, pytree
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.region import BuiltSet, Region
from jaxrl_sel.confidence.rowwise import Rowwise, RowwiseMemory
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.counts.rows import of_pairs
from jaxrl_sel.counts.transitions import VAST
from jaxrl_sel.ops.indexing import at, places_of, put, reduce_max, repeat
from jaxrl_sel.ops.vectorised import is_vectorised
from jaxrl_sel.planning.solver import Evi, PlanningProblem, Solved
from jaxrl_sel.planning.value_iteration import Solution, are_best

_ROWS, _ENTRIES = 32, 2048  # at least so many of each are built at once


@pytree
class LazyEvi:
    """`Evi` for a `Rowwise` set, most of which it never builds. It is their default solver.

    On a large table, building the set costs far more than the sweep or two that most plans take.
    But no pair is worth more than its optimistic reward plus the largest bias. So each sweep builds
    the row of a pair only once that bound is the best value in its state. The policy and the bias
    are those of `Evi`, up to rounding. The values of the other actions are only upper bounds.

    Where this would not save time, as on small tables and on the batched schedule, it runs `Evi`.
    """

    traits = AgentTraits(reads_crowded_rows=True)

    def __call__(self, problem: PlanningProblem) -> Solved:
        region, rowwise = problem.region, problem.region.confidence
        if not isinstance(rowwise, Rowwise):
            raise ValueError("LazyEvi needs a Rowwise set; pass rowwise=True, or use Evi()")
        if not _is_worthwhile(region.estimate):
            return Evi()(problem)
        (memory,), visits = region.memory
        region = region._replace(confidence=rowwise.confidence, memory=memory)
        if visits is not None:
            memory, visits = next_memory(region, visits), region.estimate.visits
        # XLA drops these bounds, unless a stop rule or the check of coverage reads them.
        built = BuiltSet(region.build().bounds, RowwiseMemory((memory,), visits))
        return Solved(solve_lazily(problem._replace(region=region)), built)


def _is_worthwhile(estimate: Estimate) -> bool:
    """Whether laziness saves more time than its overhead and its second program cost."""
    n_states, n_actions, width = estimate.transitions.shape
    large = n_actions >= 4 and n_states * n_actions >= 512 and n_actions * width >= 32
    possible = not estimate.truncated and not is_vectorised()
    return possible and (large or estimate.transitions.size >= VAST)


def solve_lazily(problem: PlanningProblem) -> Solution:
    """Up to A lazy sweeps, and then plain ones. Each lazy sweep builds its rows anew."""
    region, max_sweeps = problem.region, problem.max_sweeps
    few = jnp.minimum(region.estimate.n_actions, max_sweeps)
    begun = problem._replace(max_sweeps=few).evi(lambda bias: lazy_backup(region, bias))

    def carry_on() -> Solution:
        backup = region.build().bounds.backup
        rest = problem._replace(bias=begun.bias, max_sweeps=max_sweeps - few).evi(backup)
        return rest._replace(sweeps=few + rest.sweeps)

    return lax.cond(begun.converged | (few == max_sweeps), lambda: begun, carry_on)


def lazy_backup(region: Region, bias: Float[jax.Array, " S"]) -> Float[jax.Array, "S A"]:
    """`Bounds.backup` for each state's best actions, and smaller upper bounds for its others.

    The bound, reward + max u, is already exact for a pair without samples, or if u is flat.
    """

    def with_due(values: Array, inexact: Array) -> tuple[Array, Array, Array]:
        return values, inexact, inexact & are_best(values.T).T

    def refine(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        values, inexact, due = carry
        values = _updated(values, region, due, lambda built: built.bounds.backup(bias))
        return with_due(values, inexact & ~due)

    best = reduce_max(bias)
    upper = jnp.minimum(region.build().bounds.rewards, 1) + best
    first = with_due(upper, (region.estimate.visits > 0) & (bias < best).any())
    return jnp.asarray(lax.while_loop(lambda carry: carry[2].any(), refine, first)[0])


def next_memory(region: Region, last_visits: Int[Array, "S A"]) -> object:
    """The set's memory after this plan. Only that of the pairs played since the last is renewed."""
    played = region.estimate.visits != last_visits
    return _updated(region.memory, region, played, lambda built: built.memory)


def _updated(
    tables: T, region: Region, due: Bool[Array, "S A"], read: Callable[[BuiltSet], T]
) -> T:
    """`tables` [S, A, ...], with what `read` takes from the set of the pairs that are `due`."""
    size = min(len(due), max(_ROWS, _ENTRIES // region.estimate.transitions.shape[-1]))
    pairs, n_due = places_of(due.ravel())
    pairs = jnp.pad(pairs, (0, size))  # so that the last batch is whole

    def update_batch(i: Array, tables: T) -> T:
        batch = lax.dynamic_slice_in_dim(pairs, i * size, size)
        estimate, memory = region.estimate.part(batch), of_pairs(region.memory, batch)
        found = read(region._replace(estimate=estimate, memory=memory).build())

        def write(j: Array, tables: T) -> T:
            return jax.tree.map(lambda x, y: put(x, at(y, j, 0), at(batch, j)), tables, found)

        return repeat(jnp.minimum(size, n_due - i * size), write, tables)

    flat = jax.tree.map(lambda table: table.reshape(due.size, *table.shape[2:]), tables)
    flat = repeat(-(-n_due // size), update_batch, flat)
    return jax.tree.map(lambda table: table.reshape(*due.shape, *table.shape[1:]), flat)
