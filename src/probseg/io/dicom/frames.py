"""One description of a slice, whether it is a file of a series or a frame of an enhanced file."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probseg.errors import InputError
from probseg.io.dicom.skim import EXPLICIT, IMPLICIT, UNDEFINED_LENGTH, skim
from probseg.io.guards import check_size, truncated
from probseg.io.streams import check_holds

Dataset = Any
"""One of pydicom's, or the dictionary that `skim` gives."""
_PIXEL_DATA = {0x7FE00010: "", 0x7FE00008: "f", 0x7FE00009: "f"}
_BIG_ENDIAN, DEFLATED = "1.2.840.10008.1.2.2", f"{EXPLICIT}.99"
_FRAME_TYPES = ("MRImageFrameTypeSequence", "CTImageFrameTypeSequence", "PETFrameTypeSequence")


class Series(NamedTuple):
    uid: str
    number: str
    description: str


class Storage(NamedTuple):
    """How a file holds its pixels. `offset` is None where they are not plain words in the file."""

    path: Path
    shape: tuple[int, int, int]
    dtype: np.dtype
    bits: int
    offset: int | None
    compressed: bool
    colour: bool


class Frame(NamedTuple):
    """Geometry is in DICOM's LPS millimetres. `kind` and `time` tell apart frames at one position."""

    storage: Storage
    number: int
    uids: frozenset[str]
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    thickness: float
    slope: float
    intercept: float
    table: Dataset
    kind: tuple[str, ...]
    time: tuple[float, ...]


def open_dataset(path: Path) -> Dataset:
    """Everything but the pixels, which stay in the file."""
    if fields := skim(path):
        return fields
    import pydicom

    dataset = pydicom.dcmread(str(path), defer_size=1024, force=True)
    if "SOPClassUID" not in dataset and "Modality" not in dataset and "Rows" not in dataset:
        if "DirectoryRecordSequence" in dataset:
            return dataset
        raise InputError(f"{path} is truncated, or is not a DICOM file. Copy or export it again.")
    return dataset


def is_picture(dataset: Dataset) -> bool:
    """Also true of an image that was cut before its pixels, so that it is refused rather than passed over."""
    if "Rows" in dataset:
        return True
    named = getattr(dataset.get("SOPClassUID"), "name", "")
    return "Image Storage" in named or named.startswith("Segmentation")


def text(dataset: Dataset, keyword: str) -> str:
    """An ASCII field as it is stored, several times quicker than pydicom converts it."""
    if isinstance(dataset, dict):
        return dataset.get(keyword, "")
    element = dataset.get_item(keyword)
    if element is None or element.value is None:
        return ""
    if isinstance(element.value, bytes):
        return element.value.decode("latin-1").strip(" \0")
    return "\\".join(map(str, element.value)) if element.VM > 1 else str(element.value)


def decimals(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """The numbers of a decimal or integer string, or () if it is absent or empty."""
    stored = text(dataset, keyword)
    return tuple(map(float, stored.split("\\"))) if stored.strip("\\ ") else ()


def _pixel_element(path: Path, dataset: Dataset) -> tuple[str, int, int, str]:
    """The transfer syntax, the offset and length of the pixels, and "f" if they are floats."""
    if isinstance(dataset, dict):
        offset, length = dataset["pixels"]
        return dataset["TransferSyntaxUID"], offset, length, ""
    tag = next((tag for tag in _PIXEL_DATA if tag in dataset), None)
    if tag is None:
        raise truncated(path, "it ends before its pixels do")
    element = dataset.get_item(tag, keep_deferred=True)
    return dataset.file_meta.get("TransferSyntaxUID") or IMPLICIT, element.value_tell, element.length, _PIXEL_DATA[tag]


def _storage(path: Path, dataset: Dataset) -> Storage:
    syntax, offset, length, kind = _pixel_element(path, dataset)
    count = int((*decimals(dataset, "NumberOfFrames"), 1)[0]) or 1
    shape = (count, int(dataset.get("Rows") or 0), int(dataset.get("Columns") or 0))
    allocated, samples = dataset.get("BitsAllocated"), int(dataset.get("SamplesPerPixel") or 1)
    bits, compressed = int(dataset.get("BitsStored") or allocated), length == UNDEFINED_LENGTH
    known = compressed or syntax in (IMPLICIT, EXPLICIT, _BIG_ENDIAN, DEFLATED)
    if allocated not in (1, 8, 16, 32, 64) or not 1 <= bits <= allocated or not known:
        raise InputError(f"{path} stores its pixels in a private or unknown way; export it uncompressed.")
    kind = kind or ("i" if dataset.get("PixelRepresentation") else "u")
    dtype = np.dtype(f"{'>' if syntax == _BIG_ENDIAN else '<'}{kind}{max(allocated // 8, 1)}")
    needed = check_size(path, shape, dtype.itemsize * samples) // (8 if allocated == 1 else 1)
    colour = samples > 1 or text(dataset, "PhotometricInterpretation") == "PALETTE COLOR"
    if syntax != DEFLATED:  # every compressed frame has a fragment of its own
        check_holds(path, 8 * count if compressed else offset + length)
    if not compressed and not colour and not needed <= length < needed + max(needed // count, 3):
        raise InputError(f"{path} is damaged: its pixel data does not have the size that the header claims.")
    packed = allocated == 1 or (allocated == 8 and syntax == _BIG_ENDIAN)
    plain = not (compressed or colour or packed or syntax == DEFLATED)
    return Storage(path.absolute(), shape, dtype, bits, offset if plain else None, compressed, colour)


def group(levels: list[Dataset], *keywords: str) -> Dataset:
    """A functional group: the frame's own, else the shared one, else the file's plain attributes."""
    for level in levels[:-1]:
        for keyword in keywords:
            if items := level.get(keyword):
                return items[0]
    return levels[-1]


def levels_of(dataset: Dataset, count: int) -> list[list[Dataset]]:
    """For each frame, the data sets that describe it, the most specific first."""
    common = [*list(dataset.get("SharedFunctionalGroupsSequence") or ())[:1], dataset]
    own = dataset.get("PerFrameFunctionalGroupsSequence")
    if own and len(own) != count:
        raise ValueError(f"it has {count} frames but describes {len(own)}")
    return [[item, *common] for item in own] if own else [common] * count


def series_of(dataset: Dataset) -> Series:
    description = " ".join(str(dataset.get("SeriesDescription") or "").split())
    return Series(text(dataset, "SeriesInstanceUID"), text(dataset, "SeriesNumber"), description)


def frames_of(path: Path, dataset: Dataset) -> list[Frame]:
    storage = _storage(path, dataset)
    levels = levels_of(dataset, storage.shape[0])
    if len(levels) == 1 or "PerFrameFunctionalGroupsSequence" in dataset:
        return [_frame(storage, number, each) for number, each in enumerate(levels)]
    # Older multi-frame files give one position, and only a dose grid says where its other frames lie.
    first, offsets = _frame(storage, 0, levels[0]), decimals(dataset, "GridFrameOffsetVector")
    if len(offsets) != len(levels) or not (first.position and first.orientation):
        return [first._replace(number=number, position=(), time=(*first.time, number)) for number in range(len(levels))]
    normal = np.cross(first.orientation[:3], first.orientation[3:])
    return [
        first._replace(number=number, position=tuple(first.position + normal * (offset - offsets[0])))
        for number, offset in enumerate(offsets)
    ]


def _frame(storage: Storage, number: int, levels: list[Dataset]) -> Frame:
    dataset = levels[-1]
    measures, rescale = group(levels, "PixelMeasuresSequence"), group(levels, "PixelValueTransformationSequence")
    content, typed = group(levels, "FrameContentSequence"), group(levels, *_FRAME_TYPES)
    between = decimals(measures, "SpacingBetweenSlices") + decimals(measures, "SliceThickness")
    echo = text(dataset, "EchoNumbers") or group(levels, "MREchoSequence").get("EffectiveEchoTime", "")
    indices = content.get("DimensionIndexValues") if len(levels) > 1 else None
    frame = Frame(
        storage,
        number,
        frozenset({text(dataset, "SeriesInstanceUID"), text(dataset, "FrameOfReferenceUID")} - {""}),
        decimals(group(levels, "PlanePositionSequence"), "ImagePositionPatient"),
        decimals(group(levels, "PlaneOrientationSequence"), "ImageOrientationPatient"),
        decimals(measures, "PixelSpacing") or decimals(dataset, "ImagerPixelSpacing"),
        next((abs(each) for each in between if each), 0.0),
        (*decimals(rescale, "RescaleSlope"), *decimals(dataset, "DoseGridScaling"), 1.0)[0],
        (*decimals(rescale, "RescaleIntercept"), 0.0)[0],
        dataset if "ModalityLUTSequence" in dataset else None,
        (str(echo), *(text(typed, "FrameType") or text(dataset, "ImageType")).split("\\")),
        (
            (*decimals(dataset, "TemporalPositionIdentifier"), 0)[0],
            (*decimals(dataset, "AcquisitionNumber"), 0)[0],
            (*decimals(dataset, "InstanceNumber"), 0)[0],
            *np.ravel(indices or ()).tolist(),
            number,
        ),
    )
    values = (*frame.position, *frame.orientation, *frame.spacing, frame.thickness, frame.slope, frame.intercept)
    counts = len(frame.position) in (0, 3) and len(frame.orientation) in (0, 6) and len(frame.spacing) in (0, 2)
    if not (counts and all(abs(value) < 1e30 for value in values) and frame.slope and min((*frame.spacing, 1)) > 0):
        raise ValueError("its position, orientation, spacing or rescaling is malformed")
    return frame
