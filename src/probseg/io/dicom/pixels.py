"""The values of DICOM frames."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from probseg.io.choices import choose_volume
from probseg.io.dicom.frames import Frame, Storage
from probseg.io.guards import check_size, refusing, truncated
from probseg.io.isolated import decoded
from probseg.io.origin import Origin
from probseg.parallel import map_threads, thread_count
from probseg.space import Grid, Image

_FILES_PER_DECODER = 16
Places = list[tuple[int, int]]


def stored_values(path: Path, frames: Sequence[Frame]) -> np.ndarray:
    """The frames as (frame, row, column), before rescaling."""
    files: dict[Storage, Places] = defaultdict(list)
    for place, frame in enumerate(frames):
        files[frame.storage].append((place, frame.number))
    dtype = np.result_type(*{storage.dtype.newbyteorder("=") for storage in files})
    shape = (len(frames), *frames[0].storage.shape[1:])
    check_size(path, shape, dtype.itemsize)
    values = np.empty(shape, dtype)

    def fill(storages: list[Storage]) -> None:
        with closing(_contents(storages)) as contents:
            for storage in storages:
                with refusing(storage.path, "a valid DICOM file"):
                    content = next(contents) if storage.offset is None else None
                    for place, number in files[storage]:
                        frame = _plain(storage, number) if content is None else content[number].copy()
                        _keep_used_bits(frame, storage.bits)
                        values[place] = frame

    parts = min(thread_count(), -(-len(files) // _FILES_PER_DECODER))
    map_threads(fill, [list(files)[part::parts] for part in range(parts)])
    return values


def _plain(storage: Storage, number: int) -> np.ndarray:
    frame = np.empty(storage.shape[1:], storage.dtype)
    with storage.path.open("rb") as file:
        file.seek((storage.offset or 0) + number * frame.nbytes)
        if file.readinto(frame.data) < frame.nbytes:
            raise truncated(storage.path)
    return frame


def _contents(storages: list[Storage]) -> Generator[np.ndarray, None, None]:
    """All frames of each file that needs decoding."""
    with closing(decoded("dicom", [_job(each) for each in storages if _needs_gdcm(each)])) as results:
        for storage in storages:
            if _needs_gdcm(storage):
                yield np.frombuffer(next(results), storage.dtype.newbyteorder("=")).reshape(storage.shape)
            elif storage.offset is None:
                import pydicom

                yield pydicom.pixels.pixel_array(pydicom.dcmread(storage.path, force=True)).reshape(storage.shape)


def _job(storage: Storage, samples: int = 1) -> tuple[str, tuple[int, ...], int]:
    return str(storage.path), storage.shape[1:], int(np.prod(storage.shape)) * storage.dtype.itemsize * samples


def _needs_gdcm(storage: Storage) -> bool:
    return storage.compressed and storage.bits > 1


def _keep_used_bits(frame: np.ndarray, bits: int) -> None:
    """Bits above those stored may hold an overlay; shifting them out also restores the sign."""
    spare = 8 * frame.itemsize - bits
    if spare and frame.dtype.kind == "u":
        frame &= 2**bits - 1
    elif spare and frame.dtype.kind == "i":
        frame <<= spare
        frame >>= spare


def real_values(path: Path, frames: Sequence[Frame]) -> np.ndarray:
    """Each frame rescaled by its own slope and intercept: as 16-bit integers where they hold it, else as floats."""
    values = stored_values(path, frames)
    if any(frame.table for frame in frames):
        from pydicom.pixels import apply_modality_lut

        if not all(frame.table for frame in frames):
            raise ValueError("only some of its slices have a modality table")
        return np.stack([apply_modality_lut(each, frame.table) for each, frame in zip(values, frames, strict=True)])
    slopes, intercepts = np.array([(frame.slope, frame.intercept) for frame in frames]).T[..., None, None]
    if (slopes == 1).all() and not intercepts.any():
        return values
    if (slopes == 1).all() and values.itemsize == 2 and not (intercepts % 1).any() and np.abs(intercepts).max() < 2**15:
        bits = max(frame.storage.bits for frame in frames)
        low, high = (-(2**bits), 2**bits) if bits < 15 else (int(values.min()), int(values.max()))
        if low + intercepts.min() >= -(2**15) and high + intercepts.max() < 2**15:
            return np.add(values.view("i2"), intercepts.astype("i2"), out=values.view("i2"))
    dtype = np.result_type(values.dtype, np.float32)
    values = np.multiply(values, slopes.astype(dtype), dtype=dtype)
    values += intercepts.astype(dtype)
    return values


def read_photograph(path: Path, frames: Sequence[Frame], inputs: Sequence[Path]) -> Image:
    """A colour picture, such as a dermoscopy image, as (row, column, RGB) in pixels."""
    import pydicom
    from pydicom.pixels import apply_color_lut, pixel_array

    frames = sorted(frames, key=lambda frame: frame.time)
    frame = frames[choose_volume(path, len(frames), f"holds {len(frames)} colour pictures")]
    dataset = pydicom.dcmread(frame.storage.path, force=True)
    syntax = dataset.file_meta.TransferSyntaxUID
    plugin = "" if not frame.storage.compressed else "pydicom" if syntax == pydicom.uid.RLELossless else "pillow"
    if plugin == "pillow" and syntax not in (pydicom.uid.JPEGBaseline8Bit, *pydicom.uid.JPEG2000TransferSyntaxes):
        [dataset.PixelData] = decoded("dicom", [_job(frame.storage, dataset.SamplesPerPixel)])
        dataset["PixelData"].is_undefined_length, plugin = False, ""
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    data = pixel_array(dataset, index=frame.number, decoding_plugin=plugin)
    data = apply_color_lut(data, dataset) if data.ndim == 2 else data
    grid = Grid(data.shape[:2], np.eye(4), "px", Origin(tuple(inputs)))
    return Image(data, grid, tuple("RGBA"[: data.shape[2]]))
