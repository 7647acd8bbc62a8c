"""Writing DICOM SEG, which refers to the slices of its source series. It needs highdicom."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pydicom

from probseg.errors import InputError
from probseg.io.colours import label_colour, segments_of
from probseg.io.dicom.frames import Dataset, group, levels_of
from probseg.io.dicom.seg_reader import VALUE_NOTE
from probseg.io.guards import ignoring_warnings, refusing
from probseg.io.origin import origin_of
from probseg.io.renumbering import renumbered
from probseg.space import Grid, LabelMap
from probseg.version import __version__

MAX_SEGMENTS = 255
_MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)


def check_writable(grid: Grid) -> None:
    """Refuse, before any work, a grid for which no SEG could be written."""
    if not origin_of(grid).slices:
        raise InputError(
            "A DICOM SEG refers to the slices of its source series, and these labels are not on the grid of one; "
            "segment the DICOM folder itself, or name it with --reference FOLDER (like= in load_labels)."
        )
    if find_spec("highdicom") is None:
        raise InputError("Writing DICOM SEG needs highdicom; install it with: pip install 'probseg[seg]'")


def write(labels: LabelMap, path: Path) -> None:
    check_writable(labels.grid)
    import highdicom

    slices, segments = origin_of(labels.grid).slices, segments_of(labels) or {1: "label 1"}
    if min(segments) < 0:
        raise InputError(f"A DICOM SEG has positive labels, not {min(segments)}; renumber them.")
    if len(segments) > MAX_SEGMENTS:
        raise InputError(
            f"A DICOM SEG takes up to {MAX_SEGMENTS} labels, and these values are {len(segments)}; "
            "give labels rather than a scan, or write .nii.gz."
        )
    numbered = renumbered(labels.data, {value: number for number, value in enumerate(segments, 1)}).T
    with ignoring_warnings("pydicom|highdicom"), refusing(slices[0][0], "a source that a DICOM SEG can refer to"):
        sources = [_source(file) for file in dict.fromkeys(file for file, _ in slices)]
        if "FrameOfReferenceUID" not in sources[0] and len(slices) > 1:
            raise InputError(f"{slices[0][0]} has no frame of reference for a DICOM SEG to name; write .seg.nrrd.")
        if enhanced := len(sources) == 1 and "PerFrameFunctionalGroupsSequence" in sources[0]:
            _keep_frames(sources[0], [number for _, number in slices])
        segmentation = highdicom.seg.Segmentation(
            sources,
            numbered,
            "BINARY",
            [_description(number, *segment) for number, segment in enumerate(segments.items(), 1)],
            series_instance_uid=highdicom.UID(),
            series_number=int(sources[0].get("SeriesNumber") or 0) % 10**6 + 1000,
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            manufacturer="probseg",
            manufacturer_model_name="probseg",
            software_versions=__version__,
            device_serial_number="0",
            series_description="probseg labels, for research",
            specific_character_set="ISO_IR 192",
        )
    if enhanced:
        _restore_frame_numbers(segmentation, [number for _, number in slices])
    with ignoring_warnings("pydicom|highdicom"):
        segmentation.save_as(path)


def _source(file: Path) -> Dataset:
    """Anonymisers remove fields that the standard wants present, if empty."""
    dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    dataset.decode()
    for keyword in _MAY_BE_EMPTY:
        dataset.setdefault(keyword, "")
    return dataset


def _keep_frames(dataset: Dataset, numbers: list[int]) -> None:
    """Make an enhanced file what highdicom expects: one volume, with spacing and orientation in the shared groups."""
    levels = levels_of(dataset, int(dataset.NumberOfFrames))
    for keyword in "PixelMeasuresSequence", "PlaneOrientationSequence":
        setattr(dataset.SharedFunctionalGroupsSequence[0], keyword, [group(levels[numbers[0]], keyword)])
    dataset.PerFrameFunctionalGroupsSequence = [levels[number][0] for number in numbers]
    dataset.NumberOfFrames = len(numbers)


def _restore_frame_numbers(segmentation: Dataset, numbers: list[int]) -> None:
    for frame in segmentation.PerFrameFunctionalGroupsSequence:
        for derivation in frame.DerivationImageSequence:
            for source in derivation.SourceImageSequence:
                if "ReferencedFrameNumber" in source:
                    source.ReferencedFrameNumber = numbers[source.ReferencedFrameNumber - 1] + 1


def _description(number: int, value: int, name: str) -> Any:
    import highdicom
    from pydicom.sr.coding import Code

    tissue = Code("85756007", "SCT", "Tissue")
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "probseg", Code("123110", "DCM", "Artificial Intelligence"), __version__
    )
    description = highdicom.seg.SegmentDescription(
        number,
        name.replace("\\", "/")[:64],
        tissue,
        tissue,
        "AUTOMATIC",
        algorithm,
        display_color=highdicom.color.CIELabColor.from_rgb(*label_colour(value)),
    )
    description.SegmentDescription = f"{VALUE_NOTE}{value}"
    return description
