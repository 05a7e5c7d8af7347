"""Worlds, which are the environments that agents play in.

Each factory checks its settings. It solves a finite world once, on the host, so that the world
knows its optimal average reward g*, called its gain. Regret is measured against that.
"""

from jaxrl_sel.envs.control import from_gymnax
from jaxrl_sel.envs.exploration import deep_sea, six_arms
from jaxrl_sel.envs.files import read
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.envs.functions import from_function
from jaxrl_sel.envs.grids import four_rooms, grid_world, two_rooms
from jaxrl_sel.envs.loops import nasty, three_state, two_loops
from jaxrl_sel.envs.management import access_control, forest
from jaxrl_sel.envs.operations import admission_control, inventory
from jaxrl_sel.envs.rivers import ergodic_river_swim, jump_river_swim, published_river, river_swim
from jaxrl_sel.envs.stacking import stack
from jaxrl_sel.envs.tables import garnet, pomdp, tabular
from jaxrl_sel.envs.toy_text import from_gymnasium
from jaxrl_sel.envs.traps import ladder, needle

__all__ = [
    "FiniteWorld",
    "access_control",
    "admission_control",
    "deep_sea",
    "ergodic_river_swim",
    "forest",
    "four_rooms",
    "from_function",
    "from_gymnasium",
    "from_gymnax",
    "garnet",
    "grid_world",
    "inventory",
    "jump_river_swim",
    "ladder",
    "nasty",
    "needle",
    "pomdp",
    "published_river",
    "read",
    "river_swim",
    "six_arms",
    "stack",
    "tabular",
    "three_state",
    "two_loops",
    "two_rooms",
]
