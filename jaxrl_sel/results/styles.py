"""The colours and dashes of curves. Variants of a numeric setting get an ordered colour scale."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

# Okabe and Ito's colour-blind safe palette, less its yellow. Dashes tell lines apart in grey too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_BESIDE_SCALES = ("#000000", "#CC79A7", "#888888", "#8C510A", "#E41A1C")  # in none of the scales
_DASHES = ("-", "--", "-.", ":")
# A colour map, and the part of it that shows on white. Larger values are darker.
_ONLY_SCALE = ("viridis", 0.9, 0.0)
_SCALES = [(name, 0.4, 1.0) for name in ("Blues", "Oranges", "Greens", "Purples")]
_MIN_VARIANTS = 3
_VALUE = re.compile(r"= ?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?![\w.])")


def line_styles(labels: Iterable[str], drawn: int = 0) -> dict[str, dict[str, Any]]:
    """The colour and dashes for each label, on axes that already have `drawn` curves.

    Labels that differ only in the numbers after their "=" signs, as those of `vary` do, are a
    family, and share a colour scale.
    """
    labels, by_text = list(labels), defaultdict(list)
    for label in labels:
        by_text[tuple(_VALUE.split(label)[::2])].append(label)
    families = [family for family in by_text.values() if len(family) >= _MIN_VARIANTS]
    styles: dict[str, dict[str, Any]] = {}
    for i, family in enumerate(families if len(families) <= len(_SCALES) else (), drawn):
        is_alone = len(families) == 1 and not drawn
        styles |= _ordered(family, *(_ONLY_SCALE if is_alone else _SCALES[i % len(_SCALES)]))
    colours = _BESIDE_SCALES if styles else COLOURS
    for i, label in enumerate([label for label in labels if label not in styles], drawn):
        styles[label] = {"color": colours[i % len(colours)], "ls": _DASHES[i % len(_DASHES)]}
    return styles


def _ordered(family: list[str], scale: str, start: float, end: float) -> dict[str, dict[str, Any]]:
    """Colours by the rank of the setting that has the most values, and dashes by the others."""
    values = np.array([_VALUE.findall(label) for label in family], float)
    main = int(np.argmax([len(set(column)) for column in values.T]))
    shades, dashes = _ranks(values[:, [main]]), _ranks(np.delete(values, main, 1))
    if not 0 < dashes.max() < len(_DASHES):  # then every variant gets a shade of its own
        shades = dashes = _ranks(np.column_stack([values[:, main], values]))
    colours = colormaps[scale](np.linspace(start, end, shades.max() + 1))
    return {
        label: {"color": to_hex(colours[shade]), "ls": _DASHES[dash % len(_DASHES)]}
        for label, shade, dash in zip(family, shades, dashes, strict=True)
    }


def _ranks(rows: np.ndarray) -> np.ndarray:
    """The rank of each row among the distinct rows."""
    ordered = sorted(set(map(tuple, rows)))
    return np.array([ordered.index(tuple(row)) for row in rows])
