"""Numbers as coordinates for the templates' SVG charts, in a box of 100 by 50."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from probseg.io import label_colour
from probseg.segmentation import Convergence, Histogram
from probseg.space import LabelMap

Colour = tuple[int, int, int]
NEUTRAL: tuple[Colour, ...] = ((130, 138, 150), (176, 112, 72), (132, 94, 194))
"""For curves that are no class of the result."""
PEAKED = 10
"""A histogram whose highest bin is this many times its mean would hide its smaller classes on a linear scale."""


def _chart(title: str, x: Any, curves: Sequence[tuple[str, Colour, Any]], area: Any = None) -> dict[str, Any]:
    """Lines, over a filled `area` if there is one, on shared axes."""
    x = np.asarray(x, float)
    low, high = (0.0, 1.1 * np.max(area)) if area is not None else (np.min(curves[0][2]), np.max(curves[0][2]))

    def points(y: Any) -> str:
        across = 100 * (x - x[0]) / (x[-1] - x[0] or 1)
        down = 49 - 48 * (np.asarray(y, float) - low) / (high - low or 1)
        return " ".join(map("{:.1f},{:.1f}".format, across.tolist(), down.tolist()))

    return {
        "title": title,
        "x": (float(x[0]), float(x[-1])),
        "y": (float(curves[0][2][0]), float(curves[0][2][-1])) if area is None else None,
        "area": None if area is None else f"0,50 {points(area)} 100,50",
        "curves": [(name, colour, points(y)) for name, colour, y in curves],
    }


def histogram_chart(histogram: Histogram, labels: LabelMap) -> dict[str, Any]:
    colours = {name: label_colour(value) for value, name in labels.names.items() if value != 0}
    peaked, spare = np.max(histogram.observed) > PEAKED * np.mean(histogram.observed), cycle(NEUTRAL)
    scale: Any = np.sqrt if peaked else np.asarray
    curves = [(name, colours.get(name) or next(spare), scale(fitted)) for name, fitted in histogram.fitted.items()]
    title = f"Histogram of {histogram.quantity}, and the fit{' (square-root scale)' * bool(peaked)}"
    return _chart(title, histogram.centres, curves, scale(histogram.observed))


def convergence_chart(convergence: Convergence) -> dict[str, Any]:
    title = f"{'Converged' if convergence.converged else 'Did not converge'}: {convergence.measure} by round"
    return _chart(title, np.arange(1, len(convergence.trace) + 1), [("", (37, 99, 235), convergence.trace)])


def distribution_chart(title: str, values: Sequence[float]) -> dict[str, Any]:
    counts, edges = np.histogram(values, bins=int(np.clip(np.sqrt(len(values)) * 2, 5, 40)))
    return _chart(title, np.repeat(edges, 2)[1:-1], [], np.repeat(counts, 2))
