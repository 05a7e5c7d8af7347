"""One run, as a pure function."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap

from jaxrl_sel.core.adapter import as_agent
from jaxrl_sel.core.checks import flag, whole
from jaxrl_sel.core.protocols import Agent, World
from jaxrl_sel.core.trees import Array, is_concrete, pytree
from jaxrl_sel.engine.checkpoints import checkpoint_times, padded
from jaxrl_sel.engine.sequential import State, advance, start
from jaxrl_sel.engine.streams import key_of_seed

MAX_SEED = 2**32 - 1


class Status(NamedTuple):
    """What went wrong in a run.

    Attributes:
      unconverged: plans that stopped at `max_sweeps`, or on a NaN.
      overflowed: steps whose next state did not fit in the table of counts.
    """

    unconverged: Array
    overflowed: Array

    @property
    def ok(self) -> Array:
        return (self.unconverged == 0) & (self.overflowed == 0)


@pytree
class Run:
    """One seed's history. The curves are cumulative, in float32.

    Attributes:
      times: [N] steps taken at each checkpoint.
      regret: [N] t·g* - Σ mean reward.
      realised_regret: [N] t·g* - Σ reward paid.
      gap_regret: [N] Σ Bellman gap.
      reward: [N] Σ reward paid.
      diagnostics: [N] by name: "episodes", and whatever the agent reports.
      status: counts of what went wrong.
      final_state: the world's and the agent's states at the horizon.
    """

    times: Array
    regret: Array
    realised_regret: Array
    gap_regret: Array
    reward: Array
    diagnostics: Mapping[str, Array]
    status: Status
    final_state: State

    @property
    def episodes(self) -> Array:
        return self.diagnostics["episodes"]


def key(seed: int) -> jax.Array:
    """The key that `sweep` gives to `seed`. It is `jax.random.key(seed)` under JAX's defaults."""
    return key_of_seed(np.uint32(whole("seed", seed, 0, MAX_SEED)) if is_concrete(seed) else seed)


def simulate(
    env: World,
    agent: Any,
    key: Array,
    horizon: int,
    *,
    checkpoints: Any = None,
    coverage: bool = False,
) -> Run:
    """Run one agent in one world. It can be jitted, and vmapped over keys, agents and worlds.

    Args:
      env: the world.
      agent: an agent or a planner, such as `agents.ucrl2()`.
      key: any JAX key. `js.key(17)` gives the run of seed 17 in `sweep`.
      horizon: the number of steps, at most 2e9. It must be static.
      checkpoints: the times to record, or a count of evenly spaced ones. By default they are a
        geometric grid. The horizon is always the last.
      coverage: whether an optimistic agent also records "covered": that the true MDP was in its
        confidence set at every plan so far. The run is the same.
    """
    if isinstance(key, int | np.integer):
        raise TypeError(f"simulate takes a key, not a seed; pass js.key({key})")
    times = checkpoint_times(horizon, checkpoints)
    check_world(env)
    agent = as_agent(agent, env, flag("coverage", coverage))
    curves, diagnostics, status, state = _run(env, agent, key, padded(times))

    def cut(curve: Array) -> Array:
        if is_concrete(curve):  # on the host, or each new length would compile a slice
            return jax.device_put(np.asarray(curve)[: len(times)])
        return curve[: len(times)]

    curves, diagnostics = jax.tree.map(cut, (curves, diagnostics))
    steps = jax.device_put(times.astype(np.int32))
    return Run(steps, **curves, diagnostics=diagnostics, status=status, final_state=state)


def check_world(env: Any) -> None:
    if not hasattr(env, "step"):
        remedy = "pass its .env" if hasattr(env, "env") else "make one with js.envs"
        raise TypeError(f"env is a {type(env).__name__}, not a world; {remedy}")
    if np.ndim(env.gain):
        raise ValueError("env is a stack of worlds; run it with jax.vmap over simulate")


@jax.jit
@sequential_vmap  # seeds in lockstep would lose the single kernel, and most of the speed
def _run(
    world: World, agent: Agent, key: Array, times: Array
) -> tuple[dict[str, Array], dict[str, Array], Status, State]:
    state, records = advance(world, agent, start(world, agent, key), times)
    curves: dict[str, Array] = {name: total.value() for name, total in records.sums.items()}
    curves["gap_regret"] *= world.gap_scale
    faults = (records.diagnostics.get(name, jnp.int32(0)).max() for name in Status._fields)
    return curves, records.diagnostics, Status(*faults), state
