"""Texture maps written block by block, so that memory holds the image but never its maps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, BinaryIO

import numpy as np

from probseg import io, parallel, progress
from probseg.errors import InputError
from probseg.io.origin import origin_of
from probseg.space import Grid, Image, LabelMap
from probseg.texture.geometry import as_zyx, features_last
from probseg.texture.lazy import is_lazy
from probseg.texture.options import MapFileOptions, MapOptions
from probseg.texture.plan import Box, Plan, boxes, prepare

ENDINGS = (".nii.gz", ".nii", ".zarr")

Writer = Callable[[Box, np.ndarray], None]  # takes the maps of a box, from any thread


def write_maps(image: io.Source, path: io.FilePath, mask: io.Source | None = None, **options: Any) -> list[Path]:
    """Write what `maps` would return to `.nii`, `.nii.gz` or `.zarr`; `options` are `MapFileOptions`.

    The channels' names and the options, with the range that was used, are stored in the file.

    Returns:
        The files written: `path`, or with `split` a file per feature, such as `maps_contrast.nii` for `maps.nii`.
    """
    settings = MapFileOptions.parse(options)
    if is_lazy(image):
        raise InputError("A Dask array is written by Dask; use probseg.texture.maps(array).to_zarr(path).")
    path = Path(path).expanduser()
    ending, targets = _targets(path, settings)
    scan, inside, plan = prepare(image, mask, MapOptions.parse(settings.model_dump(exclude={"split"})))
    read = [origin_of(each.grid).files for each in (scan, mask) if isinstance(each, Image | LabelMap)]
    inputs = [*chain(*read), *([mask] if isinstance(mask, str | Path) else [])]
    for target in targets:
        if ending == ".zarr":
            _check_zarr(target)
        else:
            io.check_output(target, inputs)
    values = as_zyx(scan.data)
    wanted = [box for box in boxes(values.shape) if inside is None or inside[box].any()]
    with _staging(path) as folder:
        staged = [folder / str(number) for number in range(len(targets))]
        opened = (
            _zarr(staged[0], scan.grid, plan) if ending == ".zarr" else _nifti(staged, scan.grid, plan, settings.split)
        )
        with opened as write:
            parallel.map_threads(lambda box: write(box, plan.compute(values, inside, box)), wanted, "Texture maps")
        if ending == ".zarr" and targets[0].exists():
            targets[0].replace(folder / "replaced")
        if ending == ".nii.gz":
            progress.step("Compressing")
            staged = [_gzipped(plain) for plain in staged]
        for finished, target in zip(staged, targets, strict=True):
            finished.replace(target)
    return targets


def _targets(path: Path, settings: MapFileOptions) -> tuple[str, list[Path]]:
    ending = next((known for known in ENDINGS if path.name.lower().endswith(known)), None)
    if ending is None:
        raise InputError(f"Cannot write maps to {path}: the name must end in one of {', '.join(ENDINGS)}.")
    if not settings.split:
        return ending, [path]
    if ending == ".zarr":
        raise InputError("A Zarr store already keeps each feature in chunks of its own; leave out split.")
    return ending, [path.with_name(f"{path.name[: -len(ending)]}_{name}{ending}") for name in settings.headings]


def _check_zarr(path: Path) -> None:
    """Only earlier maps may be replaced, since replacing a folder deletes all that is in it."""
    if not path.exists():
        return
    description = path / "zarr.json"
    ours = description.is_file() and b'"texture maps"' in description.read_bytes()
    if not ours or {entry.name for entry in path.iterdir()} - {"zarr.json", "c"}:
        raise InputError(f"{path} exists and holds something other than texture maps; choose another output.")


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, so that a failure leaves nothing half written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


def _gzipped(plain: Path) -> Path:
    io.gzip_file(plain, plain.with_suffix(".gz"))
    plain.unlink()
    return plain.with_suffix(".gz")


@contextmanager
def _nifti(paths: Sequence[Path], grid: Grid, plan: Plan, split: bool) -> Iterator[Writer]:
    names = plan.options.headings
    width, height, depth = (*grid.shape, 1)[:3]
    volume = 4 * width * height * depth
    places: list[tuple[BinaryIO, int]] = []  # per feature: its file, and where its voxels begin
    turn = Lock()

    def write(box: Box, block: np.ndarray) -> None:
        z, y, x = box
        with turn:
            for (file, start), maps in zip(places, block.astype("<f4", copy=False), strict=True):
                for plane, rows in enumerate(maps, z.start):
                    for row, run in enumerate([rows] if rows.shape[1] == width else rows, y.start):
                        file.seek(start + 4 * ((plane * height + row) * width + x.start))
                        file.write(run.data)

    with ExitStack() as stack:
        for path, held in zip(paths, [(name,) for name in names] if split else [names], strict=True):
            file = stack.enter_context(path.open("wb"))
            start = file.write(io.nifti_header(grid, np.float32, () if split else held, note=plan.record(held)))
            file.truncate(start + volume * len(held))  # what no block covers stays 0
            places += [(file, start + volume * channel) for channel in range(len(held))]
        yield write


@contextmanager
def _zarr(path: Path, grid: Grid, plan: Plan) -> Iterator[Writer]:
    import zarr
    from zarr.codecs import BloscCodec, TransposeCodec

    names = plan.options.headings
    description = {"channels": names, "affine": grid.affine.tolist(), "unit": grid.unit, "note": plan.record(names)}
    first = boxes((*grid.shape, 1)[2::-1])[0]
    store = zarr.create_array(
        path,
        shape=(*grid.shape, len(names)),
        chunks=(*(part.stop for part in first[::-1][: grid.ndim]), 1),
        dtype=np.float32,
        fill_value=0,
        filters=[TransposeCodec(order=range(grid.ndim, -1, -1))],  # the order in which blocks are computed
        compressors=[BloscCodec(cname="lz4", clevel=5)],
        dimension_names=(*"ijk"[: grid.ndim], "feature"),
        attributes=description,
    )

    def write(box: Box, block: np.ndarray) -> None:
        store[box[::-1][: grid.ndim]] = features_last(block, grid.ndim)  # whole chunks, so no two threads share one

    with zarr.config.set({"async.concurrency": 1}):  # each of our threads has one chunk compressed at a time
        yield write
