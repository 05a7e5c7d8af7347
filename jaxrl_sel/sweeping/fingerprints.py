"""Short names for the numbers and the code of worlds and agents."""

import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxrl_sel.core.kernel import inside_kernel
from jaxrl_sel.core.protocols import Agent, World, own_world
from jaxrl_sel.core.trees import take, without_keys
from jaxrl_sel.core.wide import wide
from jaxrl_sel.engine.state import findings, record, start, whole_step, words_for
from jaxrl_sel.engine.streams import key_of_seed

_DIGITS = 16


def of_arrays(tree: Any) -> str:
    """Of the leaves of `tree`, or of what defines it, if it has a `definition`.

    That leaves out what was solved for, whose last bits depend on the machine.
    """
    tree, digest = own_world(tree), hashlib.sha256()
    for leaf in jax.tree.leaves(getattr(tree, "definition", tree)):
        table = np.asarray(without_keys(leaf))
        digest.update(str(table.shape).encode())
        digest.update(table.astype(np.float32 if table.dtype.kind == "f" else np.int64).tobytes())
    return digest.hexdigest()[:_DIGITS]


def of_code(world: World, agent: Agent) -> tuple[str, str]:
    """Of all that a world does, and of all that a fitted agent does in it."""

    def of_world(world: World, key: jax.Array, action: Any) -> Any:
        return world.step(world.init(key)[0], action, key)

    def of_agent(world: World, agent: Agent, key: jax.Array) -> Any:
        first = start(world, agent, key)
        state, _ = whole_step(world, agent, first, take(words_for(first, 1), 0))
        return state, record(world, agent, state), findings(agent, state)

    key = jax.eval_shape(key_of_seed, np.uint32(0))
    with wide(False), inside_kernel(True):
        code_of_world = of_program(of_world, world, key, np.int32(0))
        return code_of_world, of_program(of_agent, world, agent, key)


def of_program(function: Callable[..., Any], *arguments: Any) -> str:
    """Of all that `function` does to arguments of these shapes. Names and comments do not count."""
    digest = hashlib.sha256()
    numbers: dict[Any, int] = {}

    def note(value: Any) -> None:
        if isinstance(value, core.Var):
            value = numbers.get(value) or (numbers.setdefault(value, len(numbers) + 1), value.aval)
        elif isinstance(value, core.Literal):
            value = np.asarray(value.val).tolist()
        elif hasattr(value, "eqns"):  # a jaxpr, which may hold constants
            program = getattr(value, "jaxpr", value)
            note([of_arrays(getattr(value, "consts", ())), program.invars])
            for equation in program.eqns:
                own = {k: v for k, v in sorted(equation.params.items()) if k != "name"}
                note([equation.primitive.name, equation.invars, equation.outvars, *own.values()])
            note(program.outvars)
            value = None
        elif isinstance(value, list | tuple):
            for entry in value:
                note(entry)
            value = len(value)
        elif callable(value) or " at 0x" in repr(value):  # such as a rule for derivatives
            value = None
        digest.update(repr(value).encode())

    note(jax.make_jaxpr(lambda *own: function(*own))(*arguments))
    return digest.hexdigest()[:_DIGITS]
