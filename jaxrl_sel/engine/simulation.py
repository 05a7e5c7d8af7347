"""One run, as a pure function."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jaxtyping import Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import flag, whole
from jaxrl_sel._util.jax_defaults import under_defaults
from jaxrl_sel._util.pytrees import Array, is_concrete, is_key, pytree
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.agent_traits import guesses_sizes
from jaxrl_sel.core.internal.origin import Origin, origin_of
from jaxrl_sel.core.internal.state_map import TableGrowth
from jaxrl_sel.core.planner import Planner
from jaxrl_sel.core.world import World, check_world
from jaxrl_sel.engine.adapter import as_agent, check_coverage
from jaxrl_sel.engine.batched import advance as batched
from jaxrl_sel.engine.batched.seed_axis import together
from jaxrl_sel.engine.checkpoints import MAX_HORIZON, checkpoint_times, cuts_for, padded
from jaxrl_sel.engine.continuing import (
    check_origin,
    check_shapes,
    checkpoints_after,
    has_same_cuts,
    joined,
)
from jaxrl_sel.engine.devices import choose_schedule
from jaxrl_sel.engine.keys import key_of_seed
from jaxrl_sel.engine.leaping import advance as leaping
from jaxrl_sel.engine.leaping.limits import (
    check_agent_leaps,
    check_traced,
    check_world_leaps,
    leaping_on_cpu,
    leaps,
)
from jaxrl_sel.engine.recording import Recorder, recording
from jaxrl_sel.engine.sequential import advance as sequential
from jaxrl_sel.engine.state import Record, State, findings, in_units, start, transitions
from jaxrl_sel.engine.status import FATAL, Status, growth_needed, refuse_bad_input, warn_of_world
from jaxrl_sel.ops.precision import count_type, is_wide
from jaxrl_sel.ops.vectorised import on_cpu, vectorised
from jaxrl_sel.versioning.context import Context, runs_code_of
from jaxrl_sel.versioning.program_cache import keeping_programs

MAX_SEED = 2**32 - 1
_MAX_LOGGED = 10**7


@pytree
class Run:
    """The history of one seed at N checkpoints, as `simulate` gives it.

    The curves are cumulative, in float32 and in the world's units. The regrets are None if the
    optimal gain g* is unknown. A run that leaps holds NumPy arrays of float64 and int64, which JAX
    would round to 32 bits.

    Attributes:
      times: the steps t taken at each checkpoint.
      regret: t·g* minus the sum of the mean rewards of the pairs played.
      realised_regret: t·g* minus the sum of the rewards received.
      gap_regret: the sum of the Bellman gaps of the pairs played.
      reward: the sum of the rewards received.
      diagnostics: curves by name: "episodes", and whatever the agent reports.
      findings: by name, what the agent keeps at the horizon, such as a selector's last policy.
      status: counts of what went wrong.
      final_state: the world's and the agent's states at the horizon.
    """

    times: Int[Array, " N"]
    reward: Float[Array, " N"]
    diagnostics: Mapping[str, Array]
    findings: Mapping[str, Array]
    status: Status
    final_state: State
    regret: Float[Array, " N"] | None = None
    realised_regret: Float[Array, " N"] | None = None
    gap_regret: Float[Array, " N"] | None = None

    @property
    def episodes(self) -> Int[Array, " N"]:
        """The episodes begun by each checkpoint."""
        return self.diagnostics["episodes"]

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds only the arrays, since the agent in a run's `Origin` may hold any code."""
        return {name: value for name, value in vars(self).items() if name != "_origin"}


@under_defaults
def key(seed: int) -> PRNGKeyArray:
    """The random key that `sweep` gives to a seed, so that `simulate` can repeat its run.

    Args:
      seed: a whole number from 0 to 2³² - 1. It may be traced.

    Returns:
      What `jax.random.key(seed)` gives under JAX's default settings.

    Example:
      >>> jax.random.key_data(js.key(17)).tolist()
      [0, 17]
    """
    return key_of_seed(np.uint32(whole("seed", seed, 0, MAX_SEED)) if is_concrete(seed) else seed)


@runs_code_of("env", "agent", "record")
def simulate(
    env: World,
    agent: Agent | Planner,
    key: PRNGKeyArray,
    horizon: int,
    *,
    checkpoints: ArrayLike | None = None,
    coverage: bool = False,
    record: Recorder | None = None,
    schedule: str | None = None,
    resume: Run | None = None,
) -> Run:
    """Run one agent for `horizon` steps, and record its regret at checkpoints.

    This is a pure function of one seed, so it works under `jax.jit`, and under `jax.vmap` over
    keys, agents' numbers and stacked worlds. For many seeds with statistics, use `sweep`.

    Args:
      env: a world from `js.envs`, or a problem from `js.problems`.
      agent: an agent or a planner, such as `agents.ucrl2()`.
      key: any JAX key. `js.key(17)` gives the run of seed 17 in `sweep`.
      horizon: the number of steps, at most 2e9, or 2e18 if the run leaps. It must be static.
      checkpoints: the times to record, or a count of evenly spaced ones. By default they are a
        geometric grid. The horizon is always the last.
      coverage: whether an optimistic agent also records "covered": that the true MDP was in its
        confidence set at every plan so far. The run is the same.
      record: maps the agent's state to an array, or a dict of them, to add to the diagnostics.
      schedule: "sequential" runs the entries of a `vmap` one by one, and "batched" runs them all
        at once. By default it is the first if JAX's default device is a CPU. "leaping" draws
        the counts of many steps at once, and is the default past 2e9 steps.
      resume: a shorter run with the same world, agent, key, `coverage` and `record`, to carry on
        from. The result is the same as without it, but only the further steps are taken.

    Returns:
      A `Run`, in which `regret[i]` is the regret after `times[i]` steps. Check `status.ok`,
      because a traced function cannot warn.

    Example:
      >>> run = js.simulate(js.envs.river_swim(6), js.agents.ucrl2(), js.key(0), 1000)
      >>> int(run.times[-1]), bool(run.status.ok)
      (1000, True)
    """
    times = checkpoint_times(horizon, checkpoints)
    if flag("coverage", coverage):
        check_coverage([agent])
    schedule = "leaping" if leaps(schedule, times[-1]) else choose_schedule(schedule, cpu=on_cpu())
    check_key(key)
    check_world(env)
    if schedule == "leaping":
        check_world_leaps(env)
        check_traced((env, agent, key), resume)
    warn_of_world(env, stacklevel=3)
    origin = Origin(env, agent, (bool(coverage), record), Context.current().version)
    run: Any = {"sequential": _sequential, "batched": _batched, "leaping": _leaping}[schedule]
    with leaping_on_cpu() if schedule == "leaping" else nullcontext():
        continued = None if resume is None else _continued(origin, key, times, run, resume)
        origin, outputs = continued or _from_start(origin, key, times, run)
        steps, outputs = _handed_out((times.astype(count_type()), outputs))
    curves, diagnostics, found, status, state = outputs
    result = Run(
        steps, **curves, diagnostics=diagnostics, findings=found, status=status, final_state=state
    )
    vars(result)["_origin"] = origin
    return result


@runs_code_of("env", "agent")
def trajectory(env: World, agent: Agent | Planner, key: PRNGKeyArray, horizon: int) -> Transition:
    """Every step of the run that `simulate` makes with the same arguments.

    Args:
      env: a world or a problem.
      agent: an agent or a planner.
      key: any JAX key.
      horizon: the number of steps T. All are held in memory, so it is at most 1e7.

    Returns:
      A `Transition` whose fields have a first axis of T. Its rewards are in [0, 1], as the agent
      saw them.

    Example:
      >>> steps = js.trajectory(js.envs.river_swim(6), js.agents.uniform(), js.key(0), 100)
      >>> steps.action.shape, int(steps.observation[0])
      ((100,), 0)
    """
    horizon = whole("horizon", horizon, 1, _MAX_LOGGED)
    last, steps = transitions(env, fitted_for(env, agent, key, horizon), key, horizon)
    if is_concrete(last.out_of_range):
        refuse_bad_input(agent, last.out_of_range)
    return steps


def fitted_for(env: World, agent: Agent | Planner, key: Array, horizon: int) -> Agent:
    """The agent as `simulate` runs it, with tables as large as the run turns out to need."""
    check_key(key)
    check_world(env)
    if not guesses_sizes(fitted := as_agent(agent, env)):
        return fitted
    warn_of_world(env, stacklevel=4)
    origin = Origin(env, agent, (False, None), None)
    return _from_start(origin, key, np.array([horizon]), _sequential)[0].fitted


_Outputs = tuple[dict[str, Array], dict[str, Array], dict[str, Array], Status, State]
_Program = Callable[[World, Agent, Array | State, Array], _Outputs]
"""Runs through some padded times, from a key or from where an earlier run stands."""


def _handed_out(result: tuple[np.ndarray, _Outputs]) -> tuple[Array, _Outputs]:
    """The times and the outputs on the device, or those of a leaping run in NumPy."""
    if not is_wide():
        return jax.device_put(result[0]), result[1]
    return jax.tree.map(lambda x: np.asarray(x) if is_concrete(x) and not is_key(x) else x, result)


def _from_start(
    origin: Origin, key: Array, times: np.ndarray, run: _Program
) -> tuple[Origin, _Outputs]:
    """A whole run, which begins again whenever it outgrows its tables."""

    def cut(curve: Array) -> Array:
        if is_concrete(curve):  # on the host, or each new length would compile a slice
            return jax.device_put(np.asarray(curve)[: len(times)])
        return curve[: len(times)]

    growth = TableGrowth()
    while True:
        origin = _with_fitted(origin, growth)
        outputs, growth = _attempt(origin, key, padded(times), run)
        if growth == origin.growth:
            curves, diagnostics = jax.tree.map(cut, outputs[:2])
            return origin, (curves, diagnostics, *outputs[2:])


def _continued(
    origin: Origin, key: Array, times: np.ndarray, run: _Program, earlier: Run
) -> tuple[Origin, _Outputs] | None:
    """As `_from_start`, but on from the `earlier` run. None if it has to begin again."""
    if not isinstance(earlier, Run):
        raise TypeError(f"resume is a {type(earlier).__name__}; it must be a Run from js.simulate")
    if earlier.times.ndim != 1:
        raise ValueError("resume is a batch of runs; carry them on with jax.vmap over simulate")
    check_origin(earlier, origin)
    origin = _with_fitted(origin, (origin_of(earlier) or origin).growth)
    check_shapes(earlier, origin.world, origin.fitted)
    ahead, rows = checkpoints_after(earlier, key, times)
    if is_wide() and not has_same_cuts(earlier, times):
        return None
    outputs, growth = _attempt(origin, earlier.final_state, ahead, run)
    if growth != origin.growth:
        return None
    old = {name: getattr(earlier, name) for name in outputs[0]}, earlier.diagnostics
    curves, diagnostics = jax.tree.map(partial(joined, rows), old, outputs[:2])
    return origin, (curves, diagnostics, *outputs[2:])


def _with_fitted(origin: Origin, growth: TableGrowth) -> Origin:
    coverage, record = origin.options
    fitted = recording(as_agent(origin.learner, origin.world, coverage, growth), record)
    if is_wide():
        check_agent_leaps(origin.world, fitted)
    return origin._replace(fitted=fitted, growth=growth)


def _attempt(
    origin: Origin, begin: Array | State, times: Array, run: _Program
) -> tuple[_Outputs, TableGrowth]:
    """The outputs of `run`, and the growth that its tables turn out to need."""
    with keeping_programs():
        _, diagnostics, *_ = outputs = run(origin.world, origin.fitted, begin, times)
    # Reading the diagnostics waits for the device, so do it only if they can show a fault.
    checked = guesses_sizes(origin.fitted) or any(name in diagnostics for name in FATAL)
    if not (checked and is_concrete(diagnostics)):
        return outputs, origin.growth
    refuse_bad_input(origin.learner, diagnostics)
    return outputs, growth_needed(origin.fitted, origin.growth, diagnostics)


def check_key(key: object) -> None:
    """Refuse a seed where a key belongs."""
    if isinstance(key, int | np.integer):
        raise TypeError(f"this takes a key, not a seed; pass js.key({key})")


@jax.jit
def _sequential(world: World, agent: Agent, begin: Array | State, times: Array) -> _Outputs:
    @sequential_vmap  # seeds in lockstep would lose the single kernel, and most of the speed
    @Context.current().bind  # a `vmap` around a user's `jit` traces it after `simulate` has ended
    def one(world: World, agent: Agent, begin: Array | State, times: Array) -> _Outputs:
        with vectorised(False):
            first = _first(world, agent, begin)
            advance: Any = leaping.advance if is_wide() else sequential.advance
            return _outputs(world, agent, times, *advance(world, agent, first, times, MAX_HORIZON))

    return one(world, agent, begin, times)


@jax.jit
def _batched(world: World, agent: Agent, begin: Array | State, times: Array) -> _Outputs:
    def one(world: World, agent: Agent, begin: Array | State, times: Array) -> _Outputs:
        first = _first(world, agent, begin)
        return _outputs(
            world, agent, times, *batched.advance(world, agent, first, times, np.inf)[:2]
        )

    return together(one, world, agent, begin, times)


def _leaping(world: World, agent: Agent, begin: Array | State, times: Array) -> _Outputs:
    """It stops at the default checkpoints too, and keeps the records of `times`."""
    taken, asked = begin.t if isinstance(begin, State) else 0, np.asarray(times)
    cuts = cuts_for(asked[asked > 0])
    cuts = cuts[cuts > taken]
    rows = cuts.searchsorted(asked)
    outputs = _sequential(world, agent, begin, padded(cuts))
    curves, diagnostics = jax.tree.map(
        lambda curve: np.asarray(curve)[rows] if is_concrete(curve) else curve[rows], outputs[:2]
    )
    return curves, diagnostics, *outputs[2:]


def _first(world: World, agent: Agent, begin: Array | State) -> State:
    return begin if isinstance(begin, State) else start(world, agent, begin)


def _outputs(world: World, agent: Agent, times: Array, state: State, records: Record) -> _Outputs:
    curves = records.sums
    if not is_wide():
        curves = {k: in_units(world, k, x.value(), times, jnp.float32) for k, x in curves.items()}
    faults = (records.diagnostics.get(name, jnp.int32(0)).max() for name in Status._fields)
    return curves, records.diagnostics, findings(agent, state), Status(*faults), state
