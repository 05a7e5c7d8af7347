"""Checks that a user's agent or world keeps the protocols, which name what it gets wrong."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.checks import gist, kind_of
from jaxrl_sel._util.pytrees import narrow
from jaxrl_sel.agents.selection.base_learner import OverModels, check_base
from jaxrl_sel.agents.selection.selector import Selector
from jaxrl_sel.agents.selection.turn_taking import checked_choice, first_history
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.agent_traits import agent_traits, diagnostics_of, has_method, spec_for
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.traits import accounts_of, step_with_entries, traits_of
from jaxrl_sel.core.world import Outcome, Spec, World
from jaxrl_sel.counts.available import actions_in, nth_available
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.engine.keys import as_key, key_of_seed
from jaxrl_sel.engine.range_checks import are_in_range
from jaxrl_sel.engine.state import start_world, transitions
from jaxrl_sel.engine.status import refuse_bad_input
from jaxrl_sel.envs.action_sets import action_sets, unless_all
from jaxrl_sel.envs.rivers import river_swim
from jaxrl_sel.ops.random import threefry
from jaxrl_sel.representations.model import check_models
from jaxrl_sel.sweeping.fingerprints import of_program
from jaxrl_sel.versioning.context import runs_code_of

_STEPS = 2000
_SEED_BITS = np.zeros(2, np.uint32)
_SURPRISE = 6  # standard errors
_EXCESS_NOISE = 1.5  # the factor by which the noise of those steps may exceed its declared scale


@runs_code_of("env", "agent")
def check_agent(agent: Any, env: World | None = None) -> None:
    """Checks that an agent, a planner or a selector keeps its protocol.

    It traces each method, to check its shapes and types and that it is pure. It then runs 2,000
    steps, to find actions or models that do not exist, NaNs in the state, and plans that do not
    converge. A selector's base learner is checked too.

    Args:
      agent: An instance of the class to check.
      env: The world or problem to run it in, by default a RiverSwim of 5 states. A selector needs
        one whose observations its models can read.

    Raises:
      ValueError: With the first fault and its remedy.
      TypeError: If a selector's models are not representations, or its base is not a planner.

    Example:
      >>> js.check_agent(js.envs.river_swim(6))
      Traceback (most recent call last):
      ValueError: FiniteWorld has no plan
    """
    env = river_swim(5, noise="bernoulli") if env is None else env
    # The engine falls back on this kind of key. The run at the end has the kind that it chooses.
    key, zero = key_of_seed(0), np.zeros((), np.int32)
    per_step = has_method(agent, "act") or has_method(agent, "update")
    if isinstance(agent, OverModels):
        _check_over_models(agent, env)
    elif per_step:
        _check_parts(agent, ("init", "plan", "act", "update"))
    else:
        _check_planner(agent, env.spec, env.spec.available)
    fitted = as_agent(agent, env)
    spec = spec_for(fitted, env)
    seen = jax.eval_shape(env.init, key)[1]
    state = _traced("init", fitted.init, spec, seen, key)
    _check_same("plan", state, _traced("plan", fitted.plan, state, key, zero))
    action = _traced("act", fitted.act, state, seen, key)
    _check_scalar("act must give", action, "iu", "one integer")
    updated = _traced("update", fitted.update, state, Transition(seen, zero, np.float32(0), seen))  # type: ignore[arg-type]
    next_state, over = _pair("update must give (state, over)", updated)
    _check_same("update", state, next_state)
    _check_scalar("update must give, after the state,", over, "b", "one bool")
    if not isinstance(
        _traced("diagnostics", lambda s: diagnostics_of(fitted, s, zero), state), dict
    ):
        raise ValueError("diagnostics must give a dict of arrays")

    last, steps = jax.device_get(transitions(env, fitted, key, _STEPS))
    users_state = last.agent if per_step else last.agent.planner
    if isinstance(agent, Selector):
        for name in ("model", "leader"):
            index = np.ravel(getattr(users_state.current.turn, name))
            _check_range(f"choose gave the {name}", index, 0, len(agent.models) - 1)
        users_state = None if agent_traits(agent).built_in else users_state.selector
    _check_range("act gave the action", steps.action, 0, env.spec.n_actions - 1)
    if (available := env.spec.available) is not None:
        for i in np.flatnonzero(~np.asarray(available)[steps.observation, steps.action]):
            raise ValueError(
                f"act gave the action {steps.action[i]}, which is not available in state "
                f"{steps.observation[i]}; read spec.available, or in a planner counts.available"
            )
    refuse_bad_input(agent, last.out_of_range)
    for path, leaf in jax.tree.leaves_with_path(users_state):
        if jnp.issubdtype(leaf.dtype, np.floating) and np.isnan(leaf).any():
            raise ValueError(f"{_named(path)} holds NaN after {_STEPS:,} steps")
    if diagnostics_of(fitted, last.agent, last.t).get("unconverged", 0):
        raise ValueError("some plans did not converge; look for a NaN in its confidence set")


def _check_over_models(agent: OverModels, env: World) -> None:
    check_models(agent.models)
    check_base(agent.base)
    _check_parts(agent, ())
    fitted: Any = as_agent(agent, env)
    spec, key, zero = fitted.state_map.spec, key_of_seed(0), np.int32(0)
    _check_planner(agent.base, spec, fitted.no_counts().counts(0).available)
    if not isinstance(agent, Selector):
        return
    state = _traced("init", lambda: narrow(agent.init(spec)))
    history = jax.eval_shape(lambda: first_history(agent, spec, fitted.no_counts()))
    choice = _traced("choose", lambda *x: narrow(agent.choose(*x)), state, history, key, zero)
    next_state, turn = checked_choice(agent, "choose", choice)
    _check_same("choose", state, next_state)
    for rule in turn.rules:
        _check_parts(rule, ("start", "group", "fires"))
    choice = _traced("revise", lambda *x: narrow(agent.revise(*x)), state, turn, history)
    next_state, revised = checked_choice(agent, "revise", choice)
    _check_same("revise", state, next_state)
    _check_same("revise", turn, revised, "turn")


def _check_planner(planner: Any, spec: Spec, available: Any) -> None:
    _check_parts(planner, ("init", "plan"))
    state = _traced("init", planner.init, spec)
    counts = Counts.empty((spec.capacity, spec.n_actions), spec.branching)
    counts = replace(counts, available=available, noise_scale=spec.noise_scale)
    planned = _traced("plan", planner.plan, state, counts, key_of_seed(0), np.int32(0))
    next_state, plan = _pair("a planner's plan must give (state, Plan)", planned)
    _check_same("plan", state, next_state)
    if not isinstance(plan, Plan) or np.shape(plan.policy)[:1] != (spec.capacity,):
        raise ValueError("a planner's plan must give a js.core.Plan, with an action for each state")
    for rule in plan.rules:
        _check_parts(rule, ("start", "group", "fires"))


@runs_code_of("env")
def check_env(env: World) -> None:
    """Checks that a world keeps the `js.core.World` protocol.

    It traces `init` and `step`, to check their shapes and types and that they are pure. It then
    takes 2,000 random steps, to check the ranges of observations and rewards, and that
    `mean_reward` and `spec.branching` agree with what happens.

    Args:
      env: The world.

    Raises:
      ValueError: With the first fault and its remedy.

    Example:
      >>> js.check_env(js.agents.ucrl2())
      Traceback (most recent call last):
      ValueError: ... has no spec
    """
    _check_parts(env, ("spec", "gain", "gap_scale", "init", "step"))
    if not isinstance(spec := env.spec, Spec):
        raise ValueError(f"spec is a {type(spec).__name__}; it must be a js.core.Spec")
    if np.frexp(env.gap_scale)[0] != 0.5:
        raise ValueError(f"gap_scale is {env.gap_scale}; it must be a power of two")
    key = key_of_seed(0)
    state, seen = _pair("init must give (state, observation)", _traced("init", env.init, key))
    stepped = _traced("step", env.step, state, np.int32(0), key)
    next_state, outcome = _pair("step must give (state, Outcome)", stepped)
    if not isinstance(outcome, Outcome):
        raise ValueError("step must give, after the state, a js.core.Outcome")
    _check_same("step", state, next_state)
    _check_same("step", seen, outcome.observation, "observation")
    for name in Outcome._fields[1:]:
        _check_scalar(f"step's {name} must be", getattr(outcome, name), "f", "one float")
    if spec.capacity:
        _check_scalar("with a capacity, an observation must be", seen, "iu", "one integer")
    if spec.available is not None:
        unless_all(action_sets(spec.available, (spec.capacity, spec.n_actions)))
    if spec.noise_scale is not None and traits_of(env).accounts is None:
        raise ValueError("a class cannot have a noise_scale; declare it to js.envs.from_function")
    actions = np.random.default_rng(0).integers(spec.n_actions, size=_STEPS, dtype=np.int32)
    _check_outcomes(env, *jax.device_get(_random_steps(env, actions)))


@jax.jit
def _random_steps(env: Any, actions: jax.Array) -> tuple[Any, ...]:
    """The first observation, and the steps of `actions` [T] made available, with the engine's keys.

    Each step has its action, its outcome, its entries, and whether its reward is as declared.
    """
    (state, first), true_threefry = start_world(env, _SEED_BITS)

    def step(carry: tuple[Any, Any], given: tuple[jax.Array, ...]) -> tuple[Any, Any]:
        (state, seen), (drawn, x, y) = carry, given
        action = nth_available(actions_in(env.spec.available, seen), drawn)
        state, outcome, entries = step_with_entries(env, state, action, as_key(x, y, true_threefry))
        in_range = are_in_range(env, seen, action, outcome)
        return (state, outcome.observation), (action, outcome, entries, in_range)

    bits = threefry(_SEED_BITS, jnp.arange(len(actions), dtype=np.int32))
    return first, *lax.scan(step, (state, first), (actions, *bits))[1]


def _check_outcomes(
    env: Any, first: np.ndarray, actions: np.ndarray, outcomes: Any, entries: Any, in_range: Any
) -> None:
    spec, (seen, rewards, means, gaps) = env.spec, outcomes
    if spec.capacity:
        _check_range("init gave the observation", np.ravel(first), 0, spec.capacity - 1)
        _check_range("step gave the observation", seen, 0, spec.capacity - 1)
    accounts, units = accounts_of(env), traits_of(env).units
    as_given = accounts.units is None and not accounts.digits  # its entries are the user's rewards
    in_units = entries["reward"] if as_given else units.restored(rewards)
    (low, high), bounded = units.ends, spec.noise_scale is None
    for reward in in_units[bounded & ~((rewards >= 0) & (rewards <= 1))]:
        raise ValueError(
            f"step gave the reward {reward!s}; it must be from {low:.15g} to {high:.15g}"
        )
    if as_given and "mean" in entries:
        for mean in entries["mean"][~((means >= 0) & (means <= 1))]:
            raise ValueError(
                f"mean_reward gave {mean!s}; it must be from {low:.15g} to {high:.15g}"
            )
    elif bounded:
        _check_range("step gave the mean_reward", means, 0, 1)
        _check_range("step gave the gap", gaps, -env.gap_scale, env.gap_scale)
    for reward in in_units[~in_range]:
        raise ValueError(f"step gave the reward {reward!s}, too far out for its noise_scale")
    if abs((noise := rewards - means).sum()) > _SURPRISE * (1 + np.linalg.norm(noise)):
        paid, declared = units.restored(rewards.mean()), units.restored(means.mean())
        raise ValueError(f"rewards average {paid:.3f}, but mean_reward {declared:.3f}")
    if not bounded:
        scales = spec.noise_scale
        scales = scales[np.append(first, seen[:-1]), actions] if scales.ndim else scales
        ratio = np.linalg.norm(noise) / np.linalg.norm(np.broadcast_to(scales, noise.shape) + 1e-5)
        if ratio > _EXCESS_NOISE:
            raise ValueError(f"the noise of the rewards is {ratio:.1f} times their noise_scale")
    binary = traits_of(env).binary_rewards or getattr(env, "binary_rewards", False) is True
    if binary and not np.isin(rewards, (0, 1)).all():
        raise ValueError("binary_rewards is true, but some rewards are neither 0 nor 1")
    if spec.capacity:
        states = np.append(first, seen)
        moves = np.unique([states[:-1], actions, states[1:]], axis=1)
        if (widest := np.unique(moves[:2], axis=1, return_counts=True)[1].max()) > spec.branching:
            raise ValueError(
                f"a pair has {widest} next states, but spec's branching is {spec.branching}"
            )


def _check_parts(thing: Any, names: tuple[str, ...]) -> None:
    kind = type(thing).__name__
    if isinstance(thing, type):
        raise ValueError(f"{thing.__name__} is a class; pass an instance of it")
    for name in names:
        if not hasattr(thing, name):
            raise ValueError(f"{kind} has no {name}")
    for path, leaf in jax.tree.leaves_with_path(thing):
        if not isinstance(
            leaf, int | float | np.ndarray | np.generic | jax.Array | jax.ShapeDtypeStruct
        ):
            remedy = (
                "mark that field with js.core.static()"
                if path
                else "decorate it with js.core.pytree"
            )
            raise ValueError(f"{_named(path, kind)} is no number, array or pytree; {remedy}")


def _traced(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    """The shapes that `method` gives, if it is pure."""
    try:
        shapes = jax.eval_shape(lambda *traced: method(*traced), *arguments)
        pure = of_program(method, *arguments) == of_program(method, *arguments)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            f"{name} needs the value of a traced array, as `if`, `int` and NumPy do; "
            f"use jnp.where and jax.numpy: {gist(error)}"
        ) from error
    except Exception as error:
        raise ValueError(f"{name} raised {type(error).__name__}: {error}") from error
    if not pure:
        raise ValueError(f"{name} differs from call to call; draw from its key, and change nothing")
    return shapes


def _pair(rule: str, value: Any) -> tuple[Any, Any]:
    if type(value) is not tuple or len(value) != 2:
        raise ValueError(rule)
    return value


def _check_same(method: str, before: Any, after: Any, what: str = "state") -> None:
    was, now = (str(jax.tree.structure(tree)) for tree in (before, after))
    if was != now:
        raise ValueError(f"{method} changes the structure of the {what}, from {was} to {now}")
    pairs = zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True)
    for (path, old), new in pairs:
        if old.shape != new.shape or (old.dtype != new.dtype and not old.weak_type):
            raise ValueError(
                f"{method} changes {_named(path, what)} from {kind_of(old)} to {kind_of(new)}"
            )


def _check_scalar(rule: str, value: Any, kinds: str, meaning: str) -> None:
    if getattr(value, "shape", None) != () or value.dtype.kind not in kinds:
        raise ValueError(f"{rule} {meaning}, not {kind_of(value)}")


def _check_range(what: str, values: np.ndarray, low: float, high: float) -> None:
    for value in values[~((values >= low) & (values <= high))]:
        raise ValueError(f"{what} {value:g}; it must be from {low:g} to {high:g}")


def _named(path: Any, root: str = "state") -> str:
    return root + jax.tree_util.keystr(path)
