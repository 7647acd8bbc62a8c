"""Reading class maps a slab at a time, and finding another method's by their BIDS-style file names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path

import numpy as np

from probseg.errors import InputError
from probseg.io import nifti_fields as fields
from probseg.io.cases import read_names
from probseg.io.guards import MAX_TEXT_BYTES, refusing
from probseg.io.paths import case_name, ending, is_image
from probseg.io.sources import load
from probseg.io.streams import open_bytes
from probseg.segmentation.posteriors import Posteriors, Slabs, put_sparsely, slab_ranges, sparse_zeros
from probseg.segmentation.result import BACKGROUND
from probseg.space import Grid, Image, LabelMap, align
from probseg.stats import likeliest

_CLASS_MAP = re.compile(r"(?:(?P<case>.+?)_)?label-(?P<name>.+)_probseg")
_OWN_ENDING = re.compile(r"_(dseg|segmentation|label-.+_(probseg|posterior))$")


def _plain_voxels(path: Path, grid: Grid) -> tuple[int, np.dtype] | None:
    """Where the voxels start and their type, if this is a NIfTI file of unscaled floats on exactly `grid`."""
    if ending(path) not in (".nii", ".nii.gz"):
        return None
    with open_bytes(path) as file:
        header = fields.parse_header(file.read(540))
    dtype = np.dtype(fields.DATATYPES.get(int(header["datatype"]), "u1"))
    plain = (
        dtype.kind == "f"
        and header["sizeof_hdr"] + 4 <= header["vox_offset"] <= MAX_TEXT_BYTES
        and header.dtype["sizeof_hdr"].isnative
        and (np.nan_to_num(header["scl_slope"]) == 0 or (header["scl_slope"], header["scl_inter"]) == (1, 0))
        and header["dim"][: grid.ndim + 1].tolist() == [grid.ndim, *grid.shape]
        and np.array_equal(fields.affine_of(path, fields.geometry_of(header), grid.shape), grid.affine)
    )
    return (int(header["vox_offset"]), dtype) if plain else None


def _whole_map(path: Path, name: str, grid: Grid) -> np.ndarray:
    """A map that takes memory only where it is not 0, because those of all the other classes are held with it."""
    image = load(path)
    if image.channels:
        raise InputError(f"{path} has the channels {', '.join(image.channels)}; give each class a file of its own.")
    data, whole = align(image, grid, f"map of {name}").data, sparse_zeros(grid.shape)
    white = np.iinfo(data.dtype).max if data.dtype.kind == "u" and ending(path) == ".png" else 1
    for part in slab_ranges(grid):
        put_sparsely(whole[..., part], np.divide(data[..., part], white, dtype=np.float32))
    return whole


def _read_map(path: Path, name: str, grid: Grid) -> Iterator[np.ndarray]:
    """One map's slabs. A file that must be turned, cropped, scaled or decoded is read whole first."""
    with refusing(path, "a valid NIfTI file"):
        if plain := _plain_voxels(path, grid):
            offset, dtype = plain
            with open_bytes(path, hold=False) as file:  # every class of every result is read in step
                file.read(offset)
                for part in slab_ranges(grid):
                    slab = np.empty((part.stop - part.start, *grid.shape[-2::-1]), dtype)
                    if file.readinto(slab.data.cast("B")) < slab.nbytes:  # type: ignore[attr-defined]
                        raise EOFError
                    yield slab.T.astype(np.float32, copy=False)
                if not file.read(1):  # which also checks a compressed stream's checksum
                    return
            load(path)  # bytes follow the voxels, and the reader decides whether that is damage
            return
    data = _whole_map(path, name, grid)
    yield from (data[..., part] for part in slab_ranges(grid))


def read_maps(files: Mapping[str, Path], classes: Sequence[str], grid: Grid) -> Slabs:
    """The slabs of `classes`. A background that has no file is what the others leave of 1."""
    implied = BACKGROUND in classes and BACKGROUND not in files
    names = list(files if implied else classes)
    for maps in zip(*(_read_map(files[name], name, grid) for name in names), strict=True):
        by_name = dict(zip(names, maps, strict=True))
        if implied:
            by_name[BACKGROUND] = np.maximum(1 - reduce(np.add, maps), 0)
        yield [by_name[name] for name in classes]


def stack(slabs: Slabs, classes: Sequence[str], grid: Grid) -> Image:
    """The whole maps, which take memory only where they are not 0."""
    data = sparse_zeros((*grid.shape, len(classes)))
    for part, maps in zip(slab_ranges(grid), slabs, strict=True):
        for index, values in enumerate(maps):
            put_sparsely(data[..., part, index], values)
    return Image(data, grid, tuple(classes))


def case_of_file(path: Path) -> str:
    """The case that a result's labels or class map are named after."""
    return _OWN_ENDING.sub("", case_name(path))


def maps_by_case(folder: Path) -> dict[str, dict[str, Path]]:
    """Files named `<case>_label-<NAME>_probseg`, by case and name."""
    found: dict[str, dict[str, Path]] = {}
    for path in sorted(filter(is_image, folder.glob("*_probseg.*"))):
        if parts := _CLASS_MAP.fullmatch(case_name(path)):
            name = BACKGROUND if parts["name"].casefold() == BACKGROUND else parts["name"]
            found.setdefault(parts["case"] or "case", {})[name] = path
    return found


def maps_beside(path: Path) -> dict[str, Path]:
    """The class maps of the case that `path` belongs to, by name."""
    for case, maps in maps_by_case(path.parent).items():
        if path in maps.values() or case == case_of_file(path):
            return maps
    raise InputError(f"{path} has no class maps beside it; name them <case>_label-<NAME>_probseg.nii.gz.")


def _values(files: Mapping[str, Path]) -> dict[str, int]:
    """Each class's label: from the case's `dseg.tsv` if that names them all, else from 1 in order."""
    first, classes = next(iter(files.values())), [name for name in files if name != BACKGROUND]
    table = first.with_name(f"{case_of_file(first)}_dseg.tsv")
    known = {name: value for value, name in read_names(table).items()} if table.is_file() else {}
    if known.keys() >= set(classes):
        return {name: known.get(name, 0) for name in (BACKGROUND, *classes)}
    return {name: value for value, name in enumerate((BACKGROUND, *classes))}


def open_foreign(path: Path) -> tuple[LabelMap, Posteriors]:
    """Another method's class maps, checked, and their likeliest class. What they leave of 1 is background."""
    files = maps_beside(path)
    grid, value_of = load(next(iter(files.values()))).grid, _values(files)
    values = np.array(list(value_of.values()), np.min_scalar_type(max(value_of.values())))
    labels, has_background = np.zeros(grid.shape, values.dtype, order="F"), BACKGROUND in files
    for part, maps in zip(slab_ranges(grid), read_maps(files, list(value_of), grid), strict=True):
        given = maps if BACKGROUND in files else maps[1:]
        if not (all(each.min() >= -1e-3 for each in given) and reduce(np.add, given).max() <= 1.02):
            raise InputError(f"The class maps beside {path} are not probabilities; scale them to sum to at most 1.")
        has_background = has_background or maps[0].max() > 0.02
        labels.T[part] = values[likeliest([each.T for each in maps])]
    names = {value: name for name, value in value_of.items() if has_background or name != BACKGROUND}
    return LabelMap(labels, grid, names), Posteriors(grid, names, tuple(names.values()), partial(read_maps, files))
