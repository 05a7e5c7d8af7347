"""Fits representations to a world: numbers their states, and sizes an agent's tables.

In a finite world a search finds the reachable states before the run. In any other, states are
numbered as they occur, and a short pilot run of random actions estimates how many there will be.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.cache import LruCache
from jaxrl_sel._util.checks import check_size, gist, kind_of
from jaxrl_sel._util.pytrees import Array, is_concrete
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.internal.state_map import TableGrowth
from jaxrl_sel.core.traits import traits_of
from jaxrl_sel.core.world import Spec, World, no_common_action, noise_if_hidden
from jaxrl_sel.counts.available import actions_in, nth_available
from jaxrl_sel.counts.joint import buckets_for
from jaxrl_sel.representations.chains import product_chain
from jaxrl_sel.representations.model import Representation, out_of_range
from jaxrl_sel.representations.model_stack import Machines, ModelStack, by_kind
from jaxrl_sel.representations.numbering import Numbering
from jaxrl_sel.representations.reachable import Graph, explore, first_observation, is_searchable
from jaxrl_sel.versioning.context import Context, runs_code_of
from jaxrl_sel.versioning.digests import digest

MAX_DECLARED = 2**26
_SMALL = 64  # models up to this size get full tables, without a pilot run
_PILOT_STEPS = 2**15
_NO_PILOT = (1024, 32)  # states and next states, if a traced world allows no pilot run

Models = tuple[Representation, ...]

_fitted = LruCache[ModelStack](8)


@runs_code_of("world", "models")
def fit(models: Models, world: World, growth: TableGrowth) -> ModelStack:
    """Fits `models` to `world`. The last few results are cached, for the agents of one sweep."""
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
            _empty_numbering(sizes, sizes.max(), world.spec),
            models,
            world,
            vmap_method="sequential",
        )
        capacities, branching = sizes, _max_branching(world)
    else:
        capacities, branching = _estimate_sizes(models, machines, world)
    n_actions = world.spec.n_actions
    buckets = buckets_for(capacities.tolist(), n_actions, min(int(capacities.max()), branching))
    if not complete:
        capacities, branching = (
            np.minimum(sizes, capacities * growth.states),
            branching * growth.slots,
        )
        numbering = _empty_numbering(sizes, capacities.max(), world.spec)
    capacity, noise_scale = int(capacities.max()), world.spec.noise_scale
    if noise_scale is not None and noise_scale.ndim:
        noise_scale = noise_if_hidden(noise_scale)
    return ModelStack(
        machines=machines,
        sizes=sizes.astype(np.int32),
        offsets=(sizes.cumsum() - sizes).astype(np.int32),
        numbering=numbering,
        chain=product_chain(world, models, numbering) if complete and concrete else None,
        spec=Spec(capacity, n_actions, min(capacity, branching), noise_scale=noise_scale),
        capacities=tuple(capacities.tolist()),
        buckets=buckets,
        smallest=int(capacities.min()) if complete and concrete else 1,
        complete=complete,
        world_actions=None if complete else world.spec.available,
    )


def _empty_numbering(sizes: np.ndarray, capacity: int, spec: Spec) -> Numbering:
    numbering = Numbering.of([sizes[:0]] * len(sizes), sizes.tolist(), capacity)
    if spec.available is None:
        return numbering
    return replace(numbering, available=np.ones((len(sizes), capacity, spec.n_actions), bool))


def _estimate_sizes(models: Models, machines: Machines, world: World) -> tuple[np.ndarray, int]:
    """The first tables' numbers of states [J] and of next states, where no search is possible."""
    sizes = np.array([model.size for model in models])
    if sizes.max() <= _SMALL:
        return sizes, _SMALL
    if traits_of(world).outside:  # its run cannot restart with larger tables
        return sizes, int(sizes.max())
    states, slots = _pilot(models, machines, world) if is_concrete((models, world)) else _NO_PILOT
    return np.minimum(sizes, states), slots


def check_readable(models: Models, world: World) -> None:
    """Refuses a model that does not map the world's observations to one integer."""
    first = first_observation(world)
    for model in (models[kind[0]] for kind in by_kind(models)):
        problem = f"{model.name!r} cannot read this world's observations, of shape {first.shape}"
        try:
            state = jax.eval_shape(lambda m, x: m.index(m.init(x)), model, first)
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(f"{problem}: {gist(error)}") from error
        if not isinstance(state, jax.ShapeDtypeStruct) or state.shape or state.dtype.kind == "f":
            raise ValueError(f"{problem}: its state must be one integer, but is {kind_of(state)}")


def _search(models: Models, world: Any, capacity: int | None = None) -> tuple[Numbering, int]:
    """Numbers for the reachable states, in increasing order, and the largest branching."""
    graphs = ((explore(world, model), model) for model in models)
    found = ((np.unique(g.indices), g.branching, _common_actions(world, g, m)) for g, m in graphs)
    states, widths, actions = zip(*found, strict=True)
    sizes, capacity = [model.size for model in models], capacity or max(map(len, states))
    numbering = Numbering.of(states, sizes, capacity)
    if world.available is not None:
        padded = [np.pad(x, ((0, capacity - len(x)), (0, 0)), constant_values=1) for x in actions]
        numbering = replace(numbering, available=np.stack(padded))
    return numbering, max(widths)


def _common_actions(world: Any, graph: Graph, model: Representation) -> np.ndarray | None:
    """[S, A] for each reachable state of `model`, the actions of all the world's behind it."""
    if world.available is None:
        return None
    states, numbers = np.unique(graph.indices, return_inverse=True)
    common = np.ones((len(states), world.n_actions), bool)
    np.logical_and.at(common, numbers, np.asarray(world.available)[graph.states])
    if not common.any(1).all():
        raise no_common_action(model.name)
    return common


def _max_branching(world: Any) -> int:
    """A bound on the next states of a pair, for a model whose memory is its state."""
    return (world.n_observations or world.n_states) * (1 + traits_of(world).binary_rewards)


def _pilot(models: Models, machines: Machines, world: World) -> tuple[np.ndarray, int]:
    """A few times the numbers of states [J] and of next states that random actions reach.

    It sizes tables only. No agent sees its steps, and no run depends on it.
    """
    rng, n_actions = np.random.default_rng(0), world.spec.n_actions
    repeats = np.minimum(rng.zipf(2, _PILOT_STEPS), 256)  # long repeats reach distant states
    actions = rng.integers(n_actions, size=_PILOT_STEPS).repeat(repeats)[:_PILOT_STEPS]
    actions, observations, paths = jax.device_get(_rollout(world, machines, np.int32(actions)))
    counts, branching = [], 1
    for model, path in zip(models, paths.T.astype(np.int64), strict=True):
        for wrong in np.flatnonzero((path < 0) | (path >= model.size)):
            raise out_of_range(model, path[wrong], observations[wrong])
        transitions = np.unique(np.stack([path[:-1] * n_actions + actions[1:], path[1:]]), axis=1)
        counts.append(len(np.unique(path)))
        branching = max(branching, np.unique(transitions[0], return_counts=True)[1].max())
    return 6 * np.array(counts) + 16, 3 * int(branching)


@jax.jit
def _rollout(world: World, machines: Machines, actions: Array) -> tuple[Array, Array, Array]:
    """`actions` [T] made available, and the observation [T, ...] and states [T, J] after each."""

    def step(carry: tuple[Any, ...], inputs: tuple[Array, jax.Array]) -> tuple[Any, Any]:
        state, observation, memory = carry
        action = nth_available(actions_in(world.spec.available, observation), inputs[0])
        state, outcome = world.step(state, action, inputs[1])
        next_observation = outcome.observation
        memory = machines.update(
            memory, Transition(observation, action, outcome.reward, next_observation)
        )
        return (state, next_observation, memory), (action, next_observation, machines.index(memory))

    keys = jax.random.split(jax.random.key(0), len(actions) + 1)
    state, observation = world.init(keys[0])
    first = state, observation, machines.init(observation)
    return jax.lax.scan(step, first, (actions, keys[1:]))[1]
