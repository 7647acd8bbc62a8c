"""Images, labels and results as napari layers, and layers as probseg's values again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import DirectLabelColormap

from probseg.cohort.correcting import Patch
from probseg.errors import InputError, warn
from probseg.io import label_colour
from probseg.napari import view
from probseg.segmentation import Segmentation
from probseg.space import Grid, Image, LabelMap, align, fingerprint, sparsely

LayerData = tuple[np.ndarray, dict[str, Any], str]
KEY = "probseg"
BACKGROUND = -1
"""What a stroke for the background holds, since 0 is where nothing is painted."""
COLOURED = 127
"""Values up to this have their colour before they are used."""


@dataclass(frozen=True, eq=False)
class Shown:
    """In an image layer's metadata: the image, and the view of it that the layer was given."""

    image: Image
    data: np.ndarray = field(repr=False)


@dataclass(frozen=True, eq=False)
class Held:
    """In a result layer's metadata: the result as it was made or last saved, where, and the strokes since.

    `subject` is the fingerprint of a stored result's image.
    """

    result: Segmentation
    case: str
    folder: Path | None = None
    subject: str | None = None
    patches: tuple[Patch, ...] = field(default=(), repr=False)


@dataclass(frozen=True, eq=False)
class Marked:
    """In the metadata of any other labels layer."""

    grid: Grid
    names: Mapping[int, str]


def _window(data: np.ndarray) -> tuple[float, float]:
    """Contrast limits that a few extreme or missing voxels do not decide."""
    sample = data[sparsely(data.shape, 48)]
    finite = sample[np.isfinite(sample)].astype(float)
    low, high = np.percentile(finite, [0.5, 99.5]) if finite.size else (0, 1)
    if low == high:
        low, high = finite.min(), max(finite.max(), finite.min() + 1)
    return float(low), float(high)


def _image_layer(image: Image, name: str, **more: Any) -> LayerData:
    data = view.turned(image.data, image.grid).data
    data = data[..., 0] if image.channels == ("L", "A") else data
    rgb = data.ndim > image.grid.ndim
    settings = {"name": name, "rgb": rgb, "metadata": {KEY: Shown(image, data)}, **view.placement(image.grid), **more}
    if "contrast_limits" not in settings and not (data.dtype == np.uint8 and image.grid.ndim == 2):
        settings["contrast_limits"] = _window(data)
    return data, settings, "image"


def image_layers(image: Image, name: str, **more: Any) -> list[LayerData]:
    """One layer for a grey or colour image; otherwise one for each channel, of which the first is visible."""
    if "".join(image.channels) in ("", "RGB", "RGBA", "LA"):
        return [_image_layer(image, name, **more)]
    return [
        _image_layer(
            Image(image.channel(channel), image.grid, name=image.name),
            f"{name} {channel}",
            **{"visible": index == 0, **more},
        )
        for index, channel in enumerate(image.channels)
    ]


def _colours(values: set[int]) -> DirectLabelColormap:
    colours: dict[int | None, Any] = {
        value: (*np.divide(label_colour(value), 255), 1) for value in values | {*range(1, COLOURED + 1)} if value > 0
    }
    colours |= {value: "white" for value in values if value < 0}
    return DirectLabelColormap(color_dict=colours | {0: "transparent", None: "grey"})


def name_table(names: Mapping[int, str]) -> dict[str, list[Any]]:
    """A labels layer's features, from which napari names the label under the pointer."""
    return {"index": list(names), "name": list(names.values())}


def _labels_layer(labels: LabelMap, name: str, held: Held | Marked, dtype: np.dtype, **more: Any) -> LayerData:
    data = np.array(view.turned(labels.data, labels.grid).data, dtype, order="C")
    settings = {"name": name, "metadata": {KEY: held}, "features": name_table(labels.names), "opacity": 0.45}
    return data, settings | {"colormap": _colours(set(labels.names))} | view.placement(labels.grid) | more, "labels"


def _label_type(labels: LabelMap) -> np.dtype:
    """The narrowest type, which napari draws fastest."""
    low, high = int(labels.data.min()), max([int(labels.data.max()), *labels.names])
    return np.min_scalar_type(high) if low >= 0 else np.min_scalar_type(min(low, -high - 1))


def labels_layer(labels: LabelMap, name: str) -> LayerData:
    used = set(np.unique(labels.data[labels.data != 0]).tolist())
    colours = _colours(used | set(labels.names))
    return _labels_layer(labels, name, Marked(labels.grid, labels.names), _label_type(labels), colormap=colours)


def strokes_layer(grid: Grid, names: Mapping[int, str]) -> LayerData:
    """An empty layer that can hold every class, a new one, and `BACKGROUND`."""
    empty = LabelMap(np.broadcast_to(np.int8(0), grid.shape), grid, {**names, 0: "", BACKGROUND: "background"})
    dtype = np.min_scalar_type(-max(names, default=0) - 2)
    return _labels_layer(empty, "strokes", Marked(grid, names), dtype, opacity=0.9)


def _probability_layer(held: Held, name: str) -> LayerData:
    image = Image(held.result.probabilities.channel(name), held.result.grid)
    look = {"visible": False, "colormap": "magma", "contrast_limits": (0, 1), "opacity": 0.7}
    data, settings, kind = _image_layer(image, f"{held.case} p({name})", **look)
    settings["metadata"]["class"] = name
    return data, settings, kind


def result_layers(held: Held) -> list[LayerData]:
    """A hidden layer for each class's probability, and the labels on top."""
    labels, classes = held.result.labels, held.result.probabilities.channels
    maps = [_probability_layer(held, name) for name in classes if name != "background"]
    return [*maps, _labels_layer(labels, f"{held.case} labels", held, _label_type(labels))]


def follow_probabilities(layers: list[Layer], old: Segmentation, new: Segmentation) -> None:
    """Make the layers that show the probabilities of `old` show those of `new`."""
    for layer in layers:
        shown, name = layer.metadata.get(KEY), layer.metadata.get("class")
        if name and isinstance(shown, Shown) and np.may_share_memory(shown.image.data, old.probabilities.data):
            layer.data, settings, _ = _image_layer(Image(new.probabilities.channel(name), new.grid), layer.name)
            layer.metadata.update(settings["metadata"])


def held_by(layer: Layer) -> Held | None:
    """The result that a labels layer shows, if it shows one."""
    held = layer.metadata.get(KEY)
    shows = isinstance(held, Held) and layer.data.shape == view.view_shape(held.result.grid)
    return held if shows else None


def _own_grid(layer: Layer) -> Grid | None:
    """The grid that probseg gave the layer, unless its array has since been replaced by one of another shape."""
    kept = layer.metadata.get(KEY)
    if kept is None:
        return None
    grid = kept.image.grid if isinstance(kept, Shown) else kept.result.grid if isinstance(kept, Held) else kept.grid
    return grid if layer.data.shape[: layer.ndim] == view.view_shape(grid) else None


def _array(layer: Layer) -> np.ndarray:
    if layer.multiscale or layer.ndim > 3:
        raise InputError(f"The layer {layer.name!r} is not one 2-D or 3-D array; pick one level or volume of it.")
    return np.asarray(layer.data)


def _assumed_grid(layer: Layer) -> Grid:
    """Scales are millimetres unless the layer names another length; a layer with neither is in pixels."""
    to_mm = np.array([(1 * unit).m_as("mm") if (1 * unit).check("[length]") else 0 for unit in layer.units])
    scale = np.abs(layer.scale) * np.where(to_mm > 0, to_mm, 1)
    grid = view.assumed_grid(layer.data.shape[: layer.ndim], scale if to_mm.any() or (scale != 1).any() else None)
    if grid.ndim == 3 and grid.unit == "mm":
        warn(
            f"probseg did not open {layer.name!r}, so it takes its axes to run to the feet, the back and the left; "
            "open the file with probseg to keep its orientation."
        )
    return grid


def image_of(layer: Layer) -> Image:
    """What an image layer shows, on the grid and with the header of the file that it came from."""
    shown, data = layer.metadata.get(KEY), _array(layer)
    if isinstance(shown, Shown) and layer.data is shown.data:
        return shown.image
    grid = _own_grid(layer) or _assumed_grid(layer)
    channels = tuple("RGBA"[: data.shape[-1]]) if data.ndim > layer.ndim else ()
    return Image(view.turned_back(data, grid), grid, channels, name=layer.name)


def fingerprint_of(layer: Layer) -> str | None:
    """That of the image in a layer that probseg opened."""
    shown = layer.metadata.get(KEY)
    return fingerprint(image_of(layer)) if isinstance(shown, Shown) and layer.data is shown.data else None


def _corners(layer: Layer) -> np.ndarray:
    ends = np.diag(layer.data.shape[: layer.ndim])
    return np.array([layer.data_to_world(corner) for corner in (0 * ends[0], *ends)])


def labels_of(layer: Layer, over: Layer, grid: Grid) -> LabelMap:
    """A copy of a labels layer, on the `grid` of the image layer that it lies `over`."""
    data, kept = _array(layer).copy(), layer.metadata.get(KEY)
    names = kept.result.labels.names if isinstance(kept, Held) else getattr(kept, "names", {})
    if (own := _own_grid(layer)) and _own_grid(over):
        return align(LabelMap(view.turned_back(data, own), own, names), grid, f"layer {layer.name!r}")
    fits = data.shape == view.view_shape(grid)
    if not fits or np.abs(_corners(layer) - _corners(over)).max() > 0.1 * np.abs(over.scale).min():
        raise InputError(f"The layer {layer.name!r} does not lie voxel for voxel on {over.name!r}; choose another.")
    return LabelMap(view.turned_back(data, grid), grid, names)


def laid_over(layers: list[LayerData], over: Layer) -> list[LayerData]:
    """Layers of the same voxels as `over`, placed as it is, wherever it was opened or has been moved to."""
    last = slice(-layers[0][0].ndim, None)
    placed = {key: getattr(over, key)[last] for key in ("scale", "translate", "units", "axis_labels")}
    if over.ndim == layers[0][0].ndim:
        placed |= {"rotate": over.rotate, "shear": over.shear, "affine": over.affine.affine_matrix}
    return [(data, settings | placed, kind) for data, settings, kind in layers]


def remember(layer: Layer, **changes: Any) -> None:
    """Change fields of what a result layer holds. A duplicate of the layer keeps the old ones."""
    layer.metadata[KEY] = replace(layer.metadata[KEY], **changes)
