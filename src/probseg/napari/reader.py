"""Opening whatever `probseg.load` reads, and results."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from napari import current_viewer
from napari.utils.notifications import show_info

from probseg import io
from probseg.io.paths import format_of
from probseg.io.stored import find_results, record_of
from probseg.napari import view
from probseg.napari.layers import Held, LayerData, image_layers, labels_layer, result_layers
from probseg.space import LabelMap

MOST_FOLDERS = 50
"""How many subfolders are searched for DICOM files before a folder is left to other readers."""
_LABELS = re.compile(r"(^|[_.+-])([ad]?seg|segmentation|masks?|labels?|seeds)$", re.IGNORECASE)


def get_reader(path: str | Sequence[str]) -> Callable[[str | Sequence[str]], list[LayerData]] | None:
    """napari's hook: the function that opens `path`, or None to leave it to other readers."""
    return read if all(map(_is_readable, _paths(path))) else None


def _paths(path: str | Sequence[str]) -> list[Path]:
    return [Path(each) for each in ([path] if isinstance(path, str) else path)]


def _is_readable(path: Path) -> bool:
    if not path.is_dir():
        return path.is_file() and format_of(path) is not None
    below = chain([path], path.glob("*/"), path.glob("*/*/"), path.glob("*/*/*/"))
    return bool(find_results(path)) or any(map(io.is_dicom_folder, islice(below, MOST_FOLDERS)))


def read(path: str | Sequence[str]) -> list[LayerData]:
    """The layers of each file or folder. A scan turns on the arrows that say which side is the patient's left."""
    layers = [layer for each in _paths(path) for layer in _layers(each)]
    if (viewer := current_viewer()) and any(
        settings.get("axis_labels") == view.AXIS_LABELS for _, settings, _ in layers
    ):
        viewer.canvas.overlays.axes.visible = True
    return layers


def _result(path: Path, case: str) -> list[LayerData]:
    result, (folder, record) = io.load_result(path), record_of(path) or (None, {})
    return result_layers(Held(result, case, folder, record.get("run", {}).get("subject")))


def _names_beside(path: Path) -> dict[int, str]:
    tables = (path.with_name(f"{io.case_name(path)}.tsv"), *(folder / "labels.tsv" for folder in path.parents[:2]))
    return next((io.read_names(table) for table in tables if table.is_file()), {})


def _layers(path: Path) -> list[LayerData]:
    path = path.absolute()
    if path.is_dir() and (results := find_results(path)):
        case = next(iter(results))
        if len(results) > 1:
            show_info(f"Opened {case}, the first of {len(results)} cases. For another, open the file of its labels.")
        return _result(results[case], case)
    if (found := record_of(path)) and path == found[0] / found[1].get("layout", {}).get("labels", ""):
        return _result(path, found[1]["id"])
    name, stored = io.case_name(path), io.load_as_stored(path)
    if isinstance(stored, LabelMap):
        return [labels_layer(stored, name)]
    if _LABELS.search(name) and (stored.data == stored.data.round()).all() and format_of(path) != "dicom":
        return [labels_layer(io.load_labels(path, names=_names_beside(path)), name)]
    return image_layers(replace(stored, name=name), name)
