"""The step that is counted."""

from typing import NamedTuple

from jaxrl_sel._util.pytrees import Array


class Transition(NamedTuple):
    """One step, as an agent sees it. Under a representation the observations are its states."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
