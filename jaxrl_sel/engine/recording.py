"""An agent that also logs what a user asks for."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp

from jaxrl_sel._util.checks import gist
from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.agent_traits import RESERVED, diagnostics_of

Recorder = Callable[[Any], Any]
"""Maps an agent's state to an array, or to a dict of them by name."""


@pytree
class Recording:
    """The `inner` agent, with more diagnostics."""

    inner: Any
    record: Recorder = static()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "inner":
            raise AttributeError(name)
        return getattr(self.inner, name)

    def diagnostics(self, state: Any, t: Array) -> dict[str, Array]:
        existing = diagnostics_of(self.inner, state, t)
        try:
            logged = self.record(state)
            logged = logged if isinstance(logged, Mapping) else {"record": logged}
            logged = {str(name): jnp.asarray(value) for name, value in logged.items()}
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(
                f"record must map the agent's state, a {type(state).__name__}, to an array or "
                f"a dict of arrays: {gist(error)}"
            ) from error
        for name in logged.keys() & {*existing, *RESERVED}:
            raise ValueError(f"record gives {name!r}, which is recorded already; rename it")
        return existing | logged


def recording(agent: Agent, record: Recorder | None) -> Any:
    """`agent`, with `record` among its diagnostics if there is one."""
    if record is not None and not callable(record):
        raise TypeError(f"record is {record!r}; it must be a function of the agent's state")
    return agent if record is None else Recording(agent, record)
