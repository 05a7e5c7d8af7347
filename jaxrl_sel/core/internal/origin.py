"""What a run remembers of the call that made it."""

from typing import Any, NamedTuple

from jaxrl_sel.core.internal.state_map import TableGrowth


class Origin(NamedTuple):
    """The arguments of `simulate`, by reference, so that keeping them costs nothing.

    Attributes:
      world: The world or the problem.
      learner: The agent as the user gave it.
      options: `coverage` and `record`, which shape the diagnostics.
      code: A digest of the user's code in these at the time, or None if there was none.
      fitted: The agent as the engine ran it.
      growth: By how much its tables had to grow.
    """

    world: Any
    learner: Any
    options: tuple[Any, ...]
    code: str | None
    fitted: Any = None
    growth: TableGrowth = TableGrowth()


def origin_of(run: Any) -> Origin | None:
    """The origin of a `Run`. It is no part of the pytree, so `jit`, `vmap` and the like drop it."""
    return getattr(run, "_origin", None)
