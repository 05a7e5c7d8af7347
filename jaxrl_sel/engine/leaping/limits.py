"""Which runs leap, and why some cannot."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxrl_sel._util.pytrees import is_concrete
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.agent_traits import agent_traits
from jaxrl_sel.core.internal.state_map import IdentityMap
from jaxrl_sel.core.stop_rules import Tally
from jaxrl_sel.core.traits import traits_of, unwrapped
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.adapter import PlannerAgent
from jaxrl_sel.engine.checkpoints import MAX_HORIZON
from jaxrl_sel.engine.devices import choose_placement
from jaxrl_sel.engine.leaping.leap import MAX_GROUPS, MAX_NODES
from jaxrl_sel.engine.leaping.rules import bare, n_groups
from jaxrl_sel.engine.on_chain import inner_agent, inner_state
from jaxrl_sel.engine.state import shapes_of
from jaxrl_sel.ops.precision import wide


def leaps(schedule: str | None, horizon: int) -> bool:
    """Whether a run leaps, as it does by default if no other schedule can reach its `horizon`."""
    if horizon > MAX_HORIZON and schedule in ("sequential", "batched"):
        raise ValueError(
            f"horizon is {horizon:,}, and the {schedule} schedule takes at most {MAX_HORIZON:,} "
            "steps; leave out schedule, so that the run leaps"
        )
    return schedule == "leaping" or horizon > MAX_HORIZON


@contextmanager
def leaping_on_cpu() -> Iterator[None]:
    """A block in which `simulate` leaps, on a CPU even if JAX's default device is a GPU."""
    with wide(), jax.default_device(choose_placement(None, "leaping", None).devices[0]):
        yield


def _refusal(reason: str) -> ValueError:
    return ValueError(
        f"this run cannot leap: {reason}. The other schedules take it to a horizon of "
        f"{MAX_HORIZON:,}"
    )


def check_world_leaps(env: World) -> None:
    """Refuses a world in which no agent can leap."""
    if not traits_of(world := unwrapped(env)).finite:
        raise _refusal("its world is given as functions, and a leap needs its table of transitions")
    if world.n_states > MAX_NODES:
        raise _refusal(f"its world has {world.n_states:,} states, and the limit is {MAX_NODES:,}")


def check_traced(arguments: Any, resume: Any) -> None:
    """Refuses traced `arguments` of `simulate` that JAX would round, and any beside `resume`."""
    if is_concrete((arguments, resume)):
        return
    if resume is not None:
        raise ValueError("a run that leaps cannot be resumed under jit or vmap; leave out resume")
    if not jax.enable_x64.value:
        raise ValueError(
            "a run that leaps needs 64 bits, which jit and vmap would round away; "
            "call them within `with jax.enable_x64():`, or use js.sweep"
        )


def n_nodes(env: World, agent: Agent) -> int:
    """The size of the chain on which a fitted agent leaps."""
    chain = inner_agent(agent).chain
    return unwrapped(env).n_states if chain is None else len(chain.states)


def check_agent_leaps(env: World, agent: Agent) -> None:
    """Refuses an agent, fitted under `wide()`, whose episodes cannot be drawn from counts."""
    if not isinstance(planner := inner_agent(agent), PlannerAgent):
        raise _refusal("its agent acts step by step, and only planners and selectors leap")
    if not isinstance(planner.state_map, IdentityMap) and (
        planner.chain is None or n_nodes(env, agent) > MAX_NODES
    ):
        raise _refusal(
            f"the world's states and its models' memories must form at most {MAX_NODES:,} "
            "combinations, which are listed before the run. So a memory must hold no floats, "
            "read no Gaussian reward and not be traced"
        )
    learner = inner_state(shapes_of(env, agent)[0].agent)
    rules, randomised = learner.plan.rules, learner.plan.policy.ndim == 2
    if any(map(_tests_each_step, jax.tree.leaves((planner, rules), _tests_each_step))):
        raise _refusal("the replan test may fire at any step; use doubling alone")
    if (groups := n_groups(rules, learner.tallies, n_nodes(env, agent), randomised)) > MAX_GROUPS:
        raise _refusal(f"its stop rules have {groups:,} groups, and the limit is {MAX_GROUPS:,}")
    for rule, tally in zip(rules, learner.tallies, strict=True):
        _check_rule(bare(rule), tally, gaussian=env.spec.noise_scale is not None)


def _tests_each_step(part: Any) -> bool:
    return agent_traits(part).tests_each_step


def _check_rule(rule: Any, tally: Tally, *, gaussian: bool) -> None:
    name, index = type(rule).__name__, np.zeros((), np.int32)

    def fires(sums: Any, rule: Any) -> Any:
        return rule.fires(index, *sums)

    def reads(reward: Any, rule: Any) -> Any:
        step = Transition(index, index, reward, index)
        return rule.group(step), tally.total and rule.term(step)

    if "eq" in _operations_on(fires, (np.int64(0), tally.total and np.float64(0)), rule):
        raise _refusal(
            f"the stop rule {name} tests its count with == or %, so a leap could pass over the "
            "step on which it fires; write it to stay fired, as count >= limit does"
        )
    if gaussian and any(_operations_on(reads, np.float64(0), rule)):
        raise _refusal(
            f"the stop rule {name} reads each Gaussian reward, and a leap draws their sum"
        )


def _operations_on(function: Callable[..., Any], first: Any, rest: Any) -> Iterator[str]:
    """The names of the operations that `function(first, rest)` applies to what `first` affects."""

    def names(equation: core.JaxprEqn) -> Iterator[str]:
        yield equation.primitive.name
        for inner in core.jaxprs_in_params(equation.params):
            yield from (name for each in inner.eqns for name in names(each))

    program = jax.make_jaxpr(function)(first, rest).jaxpr
    affected = set(map(id, program.invars[: len(jax.tree.leaves(first))]))
    for equation in program.eqns:
        if affected.intersection(map(id, equation.invars)):
            affected.update(map(id, equation.outvars))
            yield from names(equation)
    if affected.intersection(map(id, program.outvars)):
        yield "return"
