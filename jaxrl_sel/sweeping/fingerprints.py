"""Fingerprints: short hashes of the numbers and the code of worlds and agents.

`merge` and `resume` compare them, so as not to mix the runs of different experiments. Code is
hashed as its traced program, so an edit that changes no run does not change the hash. A callback
has no such program, so its Python code and the values that this reads are hashed instead.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax.extend import core

from jaxrl_sel._util.pytrees import tree_index, without_keys
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.traits import unwrapped
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.keys import key_of_seed
from jaxrl_sel.engine.state import findings, record, start, whole_step, words_for
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.ops.kernel import inside_kernel
from jaxrl_sel.ops.vectorised import vectorised
from jaxrl_sel.versioning.context import foreign_code, runs_code_of
from jaxrl_sel.versioning.digests import digest
from jaxrl_sel.versioning.trace_cache import remembered

_DIGITS = 16
_CALLBACKS = ("pure_callback", "io_callback")
_jaxpr_hashes = WeakKeyDictionary[Any, str]()  # JAX keeps a jaxpr until its code changes


def of_world(env: World) -> str:
    """The fingerprint of a world's numbers, and of its code if a user wrote that."""
    world = unwrapped(env)
    return _hash(_numbers(world, np.float64), foreign_code(world) and of_world_code(world))


def of_agent(learner: Any, world: World, fitted: Agent) -> str:
    """The fingerprint of a `learner`'s numbers, and of its `fitted` code if a user wrote any."""
    return _hash(of_tables(learner), foreign_code(fitted) and of_agent_code(world, fitted))


def of_tables(learner: Any) -> str:
    """The fingerprint of an agent's numbers, in the precision in which its runs use them."""
    return _hash(_numbers(learner, np.float32))


@runs_code_of("world")
def of_world_code(world: World) -> str:
    """The fingerprint of a world's `init` and `step`."""
    return remembered(_of_traced, world)


@runs_code_of("world", "agent")
def of_agent_code(world: World, agent: Agent) -> str:
    """The fingerprint of all that a fitted agent does in a world."""
    return remembered(_of_traced, world, agent)


def of_program(function: Callable[..., Any], *arguments: Any) -> str:
    """The fingerprint of `function` on arguments of these shapes. It is traced afresh."""
    return _of_jaxpr(jax.make_jaxpr(lambda *tracers: function(*tracers))(*arguments))


def _hash(*parts: Any) -> str:
    return digest(parts)[:_DIGITS]


def _numbers(tree: Any, floats: type) -> list[Any]:
    """The leaves of `tree`, in types that do not depend on how they were written."""

    def canonical(leaf: Any) -> Any:
        if type(leaf) is FiniteWorld:
            # The last bits of its probabilities and of its solution depend on the machine.
            dynamics = leaf.successors, leaf.probabilities, leaf.start
            rewards = leaf.rewards if leaf.payouts is None else leaf.payouts
            rest = rewards, leaf.units.low, leaf.units.width, leaf.observations, leaf.spec.reachable
            return _numbers(dynamics, np.float32) + _numbers(
                (rest, leaf.available, leaf.noise_scale), np.float64
            )
        table = np.asarray(without_keys(leaf))
        return table.astype(np.int64 if table.dtype.kind in "biu" else floats)

    return list(map(canonical, jax.tree.leaves(tree, lambda node: type(node) is FiniteWorld)))


@jax.jit
def _world_step(world: World, key: jax.Array, action: jax.Array) -> Any:
    first = world.init(key)
    return first, world.step(first[0], action, key)


@jax.jit
def _agent_step(world: World, agent: Agent, key: jax.Array, _: jax.Array) -> Any:
    first = start(world, agent, key)
    state = whole_step(world, agent, first, tree_index(words_for(first, 1), 0))[0]
    return state, record(world, agent, state), findings(agent, state)


def _of_traced(*setting: Any) -> str:
    """The hash of a step of a world alone, or of a world and an agent."""
    step = _world_step if len(setting) == 1 else _agent_step
    key = jax.eval_shape(key_of_seed, np.uint32(0))
    with vectorised(False), inside_kernel(True):
        return _of_jaxpr(step.trace(*setting, key, np.int32(0)).jaxpr)


def _of_jaxpr(closed: Any) -> str:
    """The hash of a jaxpr, closed or not, and of any constants that it holds."""
    program = getattr(closed, "jaxpr", closed)
    if program not in _jaxpr_hashes:
        _jaxpr_hashes[program] = _of_equations(program)
    constants = [np.array(without_keys(x)) for x in getattr(closed, "consts", ())]
    return _hash(constants, _jaxpr_hashes[program])


def _of_equations(program: core.Jaxpr) -> str:
    numbers: dict[core.Var, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, core.Var):
            return numbers.setdefault(value, len(numbers)), str(value.aval)
        if isinstance(value, core.Literal):
            return repr(np.asarray(value.val).tolist())
        if hasattr(value, "eqns"):
            return _of_jaxpr(value)
        if isinstance(value, list | tuple):
            return tuple(map(plain, value))
        text = repr(value)
        return None if callable(value) or " at 0x" in text else text  # such as a derivative rule

    rows = [plain([program.constvars, program.invars])]
    for equation in program.eqns:
        name = equation.primitive.name
        options = [value for key, value in sorted(equation.params.items()) if key != "name"]
        callback = digest(equation.params["callback"]) if name in _CALLBACKS else None
        rows.append(repr((name, plain([equation.invars, equation.outvars, options]), callback)))
    return _hash(*rows, plain(program.outvars))
