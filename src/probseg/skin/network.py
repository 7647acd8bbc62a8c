"""A learned, multi-scale filter bank: a small residual U-Net in NumPy, with its gradients.

Arrays are (view, row, column, channel) in float32. A layer maps weights and an input to its output and to a function
that carries a gradient back, filling in the gradients of its own weights on the way.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.lib.stride_tricks import as_strided

Weights = Mapping[str, np.ndarray]
Backward = Callable[[np.ndarray, dict[str, np.ndarray]], np.ndarray]
Layer = Callable[[Weights, np.ndarray], tuple[np.ndarray, Backward]]

LEVELS = ((24, 1), (40, 1), (56, 2), (64, 2))
"""From fine to coarse: the channels, and the filter layers on each of the way down and the way up."""


def _neighbourhoods(x: np.ndarray) -> np.ndarray:
    """A row per pixel that holds its 3 x 3 neighbours, with zeros beyond the border."""
    views, rows, columns, channels = x.shape
    padded = np.zeros((views, rows + 2, columns + 2, channels), x.dtype)
    padded[:, 1:-1, 1:-1] = x
    view, row, column, channel = padded.strides
    windows = as_strided(padded, (views, rows, columns, 3, 3 * channels), (view, row, column, row, channel))
    return windows.reshape(-1, 9 * channels)


def _folded(x: np.ndarray) -> np.ndarray:
    """Half the resolution: each 2 x 2 block becomes four times the channels."""
    views, rows, columns, _ = x.shape
    return x.reshape(views, rows // 2, 2, columns // 2, -1).swapaxes(2, 3).reshape(views, rows // 2, columns // 2, -1)


def _unfolded(x: np.ndarray) -> np.ndarray:
    views, rows, columns, _ = x.shape
    return x.reshape(views, rows, columns, 2, -1).swapaxes(2, 3).reshape(views, 2 * rows, 2 * columns, -1)


def _fold(_: Weights, x: np.ndarray) -> tuple[np.ndarray, Backward]:
    return _folded(x), lambda slope, _: _unfolded(slope)


def _unfold(_: Weights, x: np.ndarray) -> tuple[np.ndarray, Backward]:
    return _unfolded(x), lambda slope, _: _folded(slope)


def _rectify(_: Weights, x: np.ndarray) -> tuple[np.ndarray, Backward]:
    return np.maximum(x, 0), lambda slope, _: slope * (x > 0)


def _average(_: Weights, x: np.ndarray) -> tuple[np.ndarray, Backward]:
    """Give every pixel the mean of the whole view."""

    def mean(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values.mean(axis=(1, 2), keepdims=True), values.shape)

    return mean(x), lambda slope, _: mean(slope)


def _linear(name: str) -> Layer:
    """A convolution with weights (taps, inputs, outputs), where taps is 1 or 9."""

    def layer(weights: Weights, x: np.ndarray) -> tuple[np.ndarray, Backward]:
        taps, inputs, outputs = weights[name].shape
        gather = _neighbourhoods if taps == 9 else lambda values: values.reshape(-1, values.shape[-1])
        y = gather(x) @ weights[name].reshape(-1, outputs)
        y += weights[f"{name}_bias"]

        def backward(slope: np.ndarray, gradients: dict[str, np.ndarray]) -> np.ndarray:
            rows = gather(slope)  # seen from the output, the taps are mirrored
            gradients[name] = (x.reshape(-1, inputs).T @ rows).reshape(inputs, taps, outputs).swapaxes(0, 1)[::-1]
            gradients[f"{name}_bias"] = np.ones(len(rows), rows.dtype) @ slope.reshape(-1, outputs)
            return (rows @ weights[name][::-1].swapaxes(1, 2).reshape(-1, inputs)).reshape(x.shape)

        return y.reshape(*x.shape[:3], outputs), backward

    return layer


def _chain(*layers: Layer) -> Layer:
    def layer(weights: Weights, x: np.ndarray) -> tuple[np.ndarray, Backward]:
        steps = []
        for part in layers:
            x, step = part(weights, x)
            steps.append(step)

        def backward(slope: np.ndarray, gradients: dict[str, np.ndarray]) -> np.ndarray:
            for step in reversed(steps):
                slope = step(slope, gradients)
            return slope

        return x, backward

    return layer


def _residual(*layers: Layer) -> Layer:
    branch = _chain(_rectify, *layers)

    def layer(weights: Weights, x: np.ndarray) -> tuple[np.ndarray, Backward]:
        y, backward = branch(weights, x)
        return x + y, lambda slope, gradients: slope + backward(slope, gradients)

    return layer


def _architecture(inputs: int) -> tuple[Layer, dict[str, tuple[int, int, int]]]:
    """The network, and the shape of each of its filters."""
    shapes = {}

    def linear(name: str, *shape: int) -> Layer:
        shapes[name] = (shape[0], shape[1], shape[2])
        return _linear(name)

    def level(depth: int) -> Layer:
        width, count = LEVELS[depth]
        filters = [_residual(linear(f"filter{depth}{index}", 9, width, width)) for index in range(2 * count)]
        if depth + 1 == len(LEVELS):
            context = _residual(_average, linear("whole", 1, width, width))
        else:
            wider = LEVELS[depth + 1][0]
            down, up = linear(f"down{depth}", 1, 4 * width, wider), linear(f"up{depth}", 1, wider, 4 * width)
            context = _residual(_fold, down, level(depth + 1), _rectify, up, _unfold)
        return _chain(*filters[:count], context, *filters[count:])

    width = LEVELS[0][0]
    first, last = linear("first", 1, 4 * inputs, width), linear("last", 1, width, 4)
    return _chain(_fold, first, level(0), _rectify, last, _unfold), shapes


def filter_shapes(inputs: int) -> dict[str, tuple[int, int, int]]:
    """The taps, inputs and outputs of each filter. Each also has a `<name>_bias`."""
    return _architecture(inputs)[1]


def initial_weights(inputs: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Random weights for `inputs` channels, small enough that no layer needs normalising."""
    weights = {}
    for name, (taps, fan_in, fan_out) in filter_shapes(inputs).items():
        gain = 0.5 if name.startswith(("filter", "whole", "last")) else 1.0
        weights[name] = rng.normal(0, gain / np.sqrt(taps * fan_in), (taps, fan_in, fan_out)).astype(np.float32)
        weights[f"{name}_bias"] = np.zeros(fan_out, np.float32)
    return weights


def forward(weights: Weights, channels: np.ndarray) -> tuple[np.ndarray, Backward]:
    """The log odds of lesion, (view, row, column, 1), and the way back. Sides must be multiples of 16."""
    return _architecture(channels.shape[-1])[0](weights, channels)


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def network_probability(weights: Weights, views: np.ndarray) -> np.ndarray:
    """The probability of lesion at each pixel of each view."""
    return sigmoid(forward(weights, views)[0][..., 0])
