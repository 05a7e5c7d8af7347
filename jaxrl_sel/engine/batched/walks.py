"""Where a block of steps leads under a fixed plan. Nothing is counted here."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, T, tree_index
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.agent_traits import agent_traits
from jaxrl_sel.core.internal.blockwise import Blockwise
from jaxrl_sel.core.internal.chains import Chain
from jaxrl_sel.core.traits import numbered_states, traits_of, unwrapped
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.batched.guessing import guess_path
from jaxrl_sel.engine.batched.packing import packing
from jaxrl_sel.engine.batched.seed_axis import SEEDS
from jaxrl_sel.engine.state import Logged, RandomWords, State, world_step
from jaxrl_sel.ops.indexing import first_true, gather

_FEW_STATES = 64  # up to here, following every state at once beats a launch for each step
_IDLE_THREADS = 2**19  # states times seeds that a GPU follows in about the time of one launch
_RADIX = 8
_UNROLL = 16


class Position(NamedTuple):
    """All that changes from step to step: the world's state, what it shows, the agent's part."""

    hidden: Any
    observation: Array
    carried: Any


class _AfterStep(NamedTuple):
    """A `step` that the world has taken, to its `hidden` state, and `carried` has yet to."""

    hidden: Any
    step: Transition
    carried: Any


def walk(
    world: World, agent: Blockwise, state: State, words: RandomWords
) -> tuple[Position, Transition, Logged, Number]:
    """The positions [N + 1] around the steps of `words` [N], and the steps and their logs [N].

    Also returns how many of the steps hold. That is at least 1, and nearly always N.
    """

    def play(position: Position, words: RandomWords) -> tuple[_AfterStep, Logged]:
        hidden, observation, carried = position
        world_key, agent_key = state.keys(words)
        chosen = agent.act_from(state.agent, carried, observation, agent_key)
        hidden, step, logged = world_step(world, state, hidden, observation, chosen, world_key)
        return _AfterStep(hidden, step, carried), logged

    def next_position(after_step: _AfterStep) -> Position:
        hidden, step, carried = after_step
        return Position(hidden, step.next_observation, agent.move(carried, step))

    def play_from(before: Position) -> tuple[Position, Transition, Logged]:
        """All the steps at once, given the position [N] before each."""
        path, logged = jax.vmap(play)(before, words)
        return _joined(first, jax.vmap(next_position)(path)), path.step, logged

    first = Position(state.world, state.observation, agent.carried(state.agent))
    finite, length = unwrapped(world), len(words[0][0])
    chain = traits_of(finite).chain() if first.carried is None else agent.chain
    if world.spec.available is not None and agent_traits(agent).draws_actions:
        chain = None  # its action depends on both the state and the key, which defeats the guess
    if first.carried is None and _worth_composing(numbered_states(world), chain):

        def seen(hidden: Array) -> Position:
            return Position(hidden, finite.observe(hidden), None)

        def as_map(words: RandomWords) -> Array:
            everywhere = jnp.arange(numbered_states(world), dtype=np.int32)
            return jax.vmap(lambda hidden: play(seen(hidden), words)[0].hidden)(everywhere)

        before = jax.vmap(seen)(_by_composing(jax.vmap(as_map)(words), first.hidden))
        return *play_from(before), length
    if chain is not None:
        before = _guessed(finite, agent, state, chain, first, words)
        positions, steps, logged = play_from(before)
        right = jax.vmap(_equal)(jax.tree.map(lambda x: x[:-1], positions), before)
        return positions, steps, logged, first_true(~right)
    # Moving from one `_AfterStep` to the next takes one launch, where positions would take two.
    later = jax.tree.map(lambda x: jnp.roll(x, -1), words)
    path = _one_by_one(
        lambda x, words: play(next_position(x), words)[0],
        play(first, tree_index(words, 0))[0],
        later,
    )
    positions = _joined(first, jax.vmap(next_position)(path))
    logged = jax.vmap(play)(jax.tree.map(lambda x: x[:-1], positions), words)[1]
    return positions, path.step, logged, length


def _guessed(
    world: Any, agent: Blockwise, state: State, chain: Chain, first: Position, words: RandomWords
) -> Position:
    """[N] the likely position before each step."""
    states = jnp.asarray(chain.states)
    memories = jax.tree.map(lambda x, like: x.astype(like.dtype), chain.memories, first.carried)
    nodes = Position(states, jax.vmap(world.observe)(states), memories)

    def action(position: Position, key_words: tuple[Array, Array]) -> Array:
        key = state.keys((key_words, key_words))[1]
        return jnp.int32(agent.act_from(state.agent, position.carried, position.observation, key))

    # An action depends on the node, as a planner's does, or on the key, as a random one does.
    policy = jax.vmap(action, (0, None))(nodes, tree_index(words[1], 0))
    shifts = jax.vmap(action, (None, 0))(first, words[1])
    start = first.hidden
    if memories is not None:
        start = first_true(jax.vmap(_equal, (0, None))(nodes, first))
    path = guess_path(chain, start, policy - shifts[0], shifts, words[0][0])
    return jax.tree.map(lambda table: gather(table, path), nodes)


def _equal(a: Position, b: Position) -> Array:
    leaves = (jax.tree.leaves((x.hidden, x.carried)) for x in (a, b))
    return reduce(jnp.logical_and, ((x == y).all() for x, y in zip(*leaves, strict=True)))


def _joined(first: Position, rest: Position) -> Position:
    return jax.tree.map(lambda x, later: jnp.concatenate([x[None], later]), first, rest)


def _worth_composing(n_states: int, chain: Chain | None) -> bool:
    """Whether to follow all of a world's numbered states at once, which takes fewest launches."""
    max_states = min(_IDLE_THREADS // lax.axis_size(SEEDS), 2**10)
    return 0 < n_states <= (max(max_states, _FEW_STATES) if chain is None else max_states)


def _by_composing(maps: Array, first: Array) -> Array:
    """[N] the state before each of `maps` [N, S], in log N launches. N is a power of two.

    A few maps in a row make one map. The same method on those gives the state at which each few
    begin, and from there all are followed at once.
    """
    (length, n_states), few = maps.shape, min(_RADIX, len(maps))
    everywhere = jnp.arange(n_states, dtype=np.int32)
    # The last row leaves every state as it is. The barriers keep XLA from fusing level into level.
    table = jnp.concatenate([maps, everywhere[None]]).astype(np.min_scalar_type(n_states))
    table = lax.optimization_barrier(table.ravel())

    def through(row: Array, many: Number, states: Array) -> Array:
        for i in range(few):
            states = gather(
                table, np.where(i < many, row + i, length) * np.int32(n_states) + states
            )
        return states.astype(np.int32)

    rows, starts = np.arange(0, length, few, dtype=np.int32)[:, None], first[None]
    if length > few:
        starts = _by_composing(through(rows, few, everywhere), first)
    path = through(rows, np.arange(few, dtype=np.int32), starts[:, None])
    return lax.optimization_barrier(path.ravel())


def _one_by_one(move: Callable[[T, RandomWords], T], first: T, words: RandomWords) -> T:
    """[N] what there is before each `move`. Packed into one array, each is one launch's output."""
    pack, unpack = packing(first)

    def one(packed: Any, words: RandomWords) -> tuple[Any, Any]:
        return lax.optimization_barrier(pack(move(unpack(packed), words))), packed

    several = partial(lax.scan, one, unroll=True)  # whose path is written down in one launch
    _, path = lax.scan(several, pack(first), jax.tree.map(lambda x: x.reshape(-1, _UNROLL), words))
    return jax.vmap(unpack)(jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), path))
