"""State-action equivalence: classes, profiles and pooling."""

from jaxrl_sel.equivalence.pooling import known_pooling
from jaxrl_sel.equivalence.structure import Structure, of

__all__ = ["Structure", "known_pooling", "of"]
