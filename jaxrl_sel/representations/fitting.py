"""Fits representations to a world: which states get a number, and how large the tables are."""

from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.cache import LruCache
from jaxrl_sel._util.checks import check_size, gist, kind_of
from jaxrl_sel._util.pytrees import Array, is_concrete
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.internal.state_map import TableGrowth
from jaxrl_sel.core.traits import traits_of
from jaxrl_sel.core.world import Spec, World
from jaxrl_sel.counts.joint import buckets_for
from jaxrl_sel.representations.bank import Machines, ModelStack, by_kind
from jaxrl_sel.representations.chains import product_chain
from jaxrl_sel.representations.model import Representation, out_of_range
from jaxrl_sel.representations.numbering import Numbering
from jaxrl_sel.representations.reachable import explore, is_searchable
from jaxrl_sel.versioning.context import Context, runs_code_of
from jaxrl_sel.versioning.digests import digest

MAX_DECLARED = 2**26
_SMALL = 64  # models up to this size get room for every state and move, without a pilot run
_PILOT_STEPS = 2**15
_BLIND = (1024, 32)  # states and slots, where a world is traced and so no pilot run can be made

Models = tuple[Representation, ...]

_fitted = LruCache[ModelStack](8)


@runs_code_of("world", "models")
def fit(models: Models, world: World, growth: TableGrowth) -> ModelStack:
    """The bank of `models` in `world`. The last few are kept, since a sweep's agents share them."""
    if not is_concrete((models, world)):
        return _fit(models, world, growth)
    leaves, structure = jax.tree.flatten((models, world))
    key = growth, structure, digest(leaves), Context.current()
    with jax.ensure_compile_time_eval():
        return _fitted.get(key, lambda: _fit(models, world, growth))


def _fit(models: Models, world: Any, growth: TableGrowth) -> ModelStack:
    sizes = np.array([model.size for model in models])
    check_size("the numbering of all the models' states", (sizes.sum(),), MAX_DECLARED)
    check_readable(models, world)
    machines, concrete = Machines.of(models), is_concrete((models, world))
    complete = all(is_searchable(world, models[kind[0]]) for kind in by_kind(models))
    if complete and concrete:
        numbering, branching = _search(models, world)
        capacities = numbering.counts
    elif complete:  # the search waits until the values are known, so any outcome must fit
        numbering = jax.pure_callback(
            lambda models, world: _search(models, world, sizes.max())[0],
            _blank(sizes, sizes.max()),
            models,
            world,
            vmap_method="sequential",
        )
        capacities, branching = sizes, _most_moves(world)
    else:
        capacities, branching = _guess(models, machines, world)
    n_actions = world.spec.n_actions
    buckets = buckets_for(capacities.tolist(), n_actions, min(int(capacities.max()), branching))
    if not complete:
        capacities, branching = (
            np.minimum(sizes, capacities * growth.states),
            branching * growth.slots,
        )
        numbering = _blank(sizes, capacities.max())
    capacity = int(capacities.max())
    return ModelStack(
        machines=machines,
        sizes=sizes.astype(np.int32),
        offsets=(sizes.cumsum() - sizes).astype(np.int32),
        numbering=numbering,
        chain=product_chain(world, models) if complete and concrete else None,
        spec=Spec(capacity, n_actions, min(capacity, branching)),
        capacities=tuple(capacities.tolist()),
        buckets=buckets,
        smallest=int(capacities.min()) if complete and concrete else 1,
        complete=complete,
    )


def _blank(sizes: np.ndarray, capacity: int) -> Numbering:
    return Numbering.of([sizes[:0]] * len(sizes), sizes.tolist(), capacity)


def _guess(models: Models, machines: Machines, world: World) -> tuple[np.ndarray, int]:
    """The states [J] and the slots to make room for at first, where no search can tell."""
    sizes = np.array([model.size for model in models])
    if sizes.max() <= _SMALL:
        return sizes, _SMALL
    if traits_of(world).outside:  # its run cannot begin again, so it gets all the room
        return sizes, int(sizes.max())
    states, slots = _pilot(models, machines, world) if is_concrete((models, world)) else _BLIND
    return np.minimum(sizes, states), slots


def check_readable(models: Models, world: World) -> None:
    """Refuse a model that does not make one whole number of the world's observations."""
    seen = jax.eval_shape(lambda world: world.init(jax.random.key(0))[1], world)
    for model in (models[kind[0]] for kind in by_kind(models)):
        problem = f"{model.name!r} cannot read this world's observations, of shape {seen.shape}"
        try:
            state = jax.eval_shape(lambda m, x: m.index(m.init(x)), model, seen)
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(f"{problem}: {gist(error)}") from error
        if getattr(state, "shape", None) != () or state.dtype.kind == "f":
            raise ValueError(f"{problem}: its state must be one integer, but is {kind_of(state)}")


def _search(models: Models, world: Any, capacity: int | None = None) -> tuple[Numbering, int]:
    """Numbers for the reachable states, in increasing order, and the most next states of a pair."""
    graphs = (explore(world, model) for model in models)
    states, widths = zip(*((np.unique(g.indices), g.branching) for g in graphs), strict=True)
    sizes = [model.size for model in models]
    return Numbering.of(states, sizes, capacity or max(map(len, states))), max(widths)


def _most_moves(world: Any) -> int:
    """A bound on the next states of a pair, for a model whose memory is its state."""
    return (world.n_observations or world.n_states) * (1 + traits_of(world).binary_rewards)


def _pilot(models: Models, machines: Machines, world: World) -> tuple[np.ndarray, int]:
    """Room for a few times the states [J] and next states that random actions come upon.

    It sizes tables only. No agent sees its steps, and no run depends on it.
    """
    rng, n_actions = np.random.default_rng(0), world.spec.n_actions
    holds = np.minimum(rng.zipf(2, _PILOT_STEPS), 256)  # long holds reach the far corners
    actions = rng.integers(n_actions, size=_PILOT_STEPS).repeat(holds)[:_PILOT_STEPS]
    observations, paths = jax.device_get(_walk(world, machines, actions.astype(np.int32)))
    counts, widest = [], 1
    for model, path in zip(models, paths.T.astype(np.int64), strict=True):
        for wrong in np.flatnonzero((path < 0) | (path >= model.size)):
            raise out_of_range(model, path[wrong], observations[wrong])
        moves = np.unique(np.stack([path[:-1] * n_actions + actions[1:], path[1:]]), axis=1)
        counts.append(len(np.unique(path)))
        widest = max(widest, np.unique(moves[0], return_counts=True)[1].max())
    return 6 * np.array(counts) + 16, 3 * int(widest)


@jax.jit
def _walk(world: World, machines: Machines, actions: Array) -> tuple[Array, Array]:
    """The observation [T, ...] and the models' states [T, J] after each of `actions` [T]."""

    def step(carry: tuple[Any, ...], given: tuple[Array, jax.Array]) -> tuple[Any, Any]:
        hidden, observation, memory = carry
        hidden, outcome = world.step(hidden, *given)
        seen = outcome.observation
        memory = machines.update(memory, Transition(observation, given[0], outcome.reward, seen))
        return (hidden, seen, memory), (seen, machines.index(memory))

    keys = jax.random.split(jax.random.key(0), len(actions) + 1)
    hidden, observation = world.init(keys[0])
    first = hidden, observation, machines.init(observation)
    return jax.lax.scan(step, first, (actions, keys[1:]))[1]
