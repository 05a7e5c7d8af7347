"""The step that is counted."""

from typing import NamedTuple

from jaxrl_sel._util.pytrees import Array


class Transition(NamedTuple):
    """One step, as an agent sees it. Under a representation the observations are its states.

    Attributes:
      observation: What the agent saw before it acted.
      action: What it did.
      reward: What it earned, scaled to [0, 1]. With Gaussian noise only its mean lies there.
      next_observation: What it saw next.
    """

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
