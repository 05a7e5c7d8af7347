"""Write a selector: an agent that chooses among state representations as it learns.

Subclass `Selector`, whose `choose` reads a `History` and gives a `Turn`. The built-in selectors are
made by `js.agents.blb` and `js.agents.select`.
"""

from jaxrl_sel.agents.selection.selector import Selector
from jaxrl_sel.agents.selection.turns import History, Turn

__all__ = ["History", "Selector", "Turn"]
