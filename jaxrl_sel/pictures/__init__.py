"""Pictures of grid worlds, and of what a selector chose."""

from jaxrl_sel.pictures.choices import shares, stages, weights
from jaxrl_sel.pictures.grids import classes, policy

__all__ = ["classes", "policy", "shares", "stages", "weights"]
