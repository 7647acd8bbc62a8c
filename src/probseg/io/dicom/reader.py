"""Which of the things in a DICOM file or folder to read, and as what."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from probseg.errors import InputError, warn
from probseg.io.choices import chosen
from probseg.io.dicom.frames import Dataset, Frame, Series, frames_of, is_picture, open_dataset, series_of, text
from probseg.io.dicom.pixels import read_photograph
from probseg.io.dicom.series import read_series
from probseg.io.guards import ignoring_warnings, refusing
from probseg.io.paths import is_dicom_file
from probseg.progress import step
from probseg.space import Grid, Image, LabelMap

_LABELS = ("SEG", "RTSTRUCT")


def read(path: Path, like: Grid | None = None) -> Image | LabelMap:
    with ignoring_warnings("pydicom"):
        if path.is_dir() or path.name.upper() == "DICOMDIR":
            return _read_folder(path if path.is_dir() else path.parent, like, below=False)
        return _read_file(path, like)


def _read_file(path: Path, like: Grid | None) -> Image | LabelMap:
    dataset = open_dataset(path)
    if dataset.get("Modality") == "RTSTRUCT":
        from probseg.io.dicom.rtstruct import read_structures

        return read_structures(path, dataset, like)
    if not is_picture(dataset):
        raise InputError(f"{path} is DICOM but holds no image; give the folder of the image series.")
    if dataset.get("Modality") == "SEG":
        from probseg.io.dicom.seg_reader import read_segmentation

        return read_segmentation(path, dataset, like)
    return _read_frames(path, frames_of(path, dataset), [path])


def _dicom_files(folder: Path, below: bool) -> list[Path]:
    paths = sorted(folder.glob("**/*" if below else "*"))
    if files := [path for path in paths if is_dicom_file(path)]:
        for path in set(paths) - set(files):
            if not path.suffix and not path.name.startswith(".") and path.is_file() and path.stat().st_size < 132:
                warn(f"{path} is too short to be DICOM and is left out; check that the series is complete.")
    elif below:
        raise InputError(f"{folder} is a folder with no DICOM files; give an image file, or the folder of a series.")
    return files


def _read_folder(folder: Path, like: Grid | None, below: bool) -> Image | LabelMap:
    """A series in the folder itself or, if it has none, anywhere below it; failing that, its one set of labels."""
    files = _dicom_files(folder, below)
    found: dict[str, list[Frame | InputError]] = defaultdict(list)
    series: dict[str, Series] = {}
    labels: list[Path] = []
    doses: list[Path] = []
    for done, path in enumerate(files):
        step("Reading DICOM headers", done, len(files))
        with refusing(path, "a valid DICOM file"):
            dataset = open_dataset(path)
            if (modality := text(dataset, "Modality")) in (*_LABELS, "RTDOSE"):
                (labels if modality in _LABELS else doses).append(path)
            elif is_picture(dataset):
                uid = text(dataset, "SeriesInstanceUID")
                series[uid] = series.get(uid) or series_of(dataset)
                found[uid] += _frames_or_fault(path, dataset)
    if series:
        uid = _choose_series(folder, {each: len(found[uid]) for uid, each in series.items()}).uid
        if fault := next((each for each in found[uid] if isinstance(each, InputError)), None):
            raise fault
        frames = [each for each in found[uid] if isinstance(each, Frame)]
        return _read_frames(folder, frames, [path for path in files if path not in labels])
    if not below:
        return _read_folder(folder, like, below=True)
    if len(only := labels or doses) != 1:
        names = ", ".join(path.name for path in only or files[:3])
        raise InputError(f"{folder} holds no image series, only {names}; give one file, or another folder.")
    with refusing(only[0], "a valid DICOM file"):
        return _read_file(only[0], like)


def _frames_or_fault(path: Path, dataset: Dataset) -> Sequence[Frame | InputError]:
    """A fault counts only if its series is chosen, unless the file is cut too early to say which that is."""
    try:
        with refusing(path, "a valid DICOM file"):
            return frames_of(path, dataset)
    except InputError as fault:
        if "Rows" not in dataset:
            raise
        return [fault]


def _read_frames(path: Path, frames: list[Frame], inputs: list[Path]) -> Image:
    """No write may replace `inputs`, which include the slices of the series that were not chosen."""
    read = read_photograph if frames[0].storage.colour else read_series
    return read(path, frames, [each.absolute() for each in inputs])


def _choose_series(folder: Path, counts: Mapping[Series, int]) -> Series:
    wanted = (chosen.get().series or "").strip().casefold()
    matches = [series for series in counts if wanted and wanted in map(str.casefold, series)]
    shown = sorted(matches or counts, key=lambda series: (series.number.zfill(12), series.uid))
    if len(shown) == 1:
        return shown[0]
    numbers = Counter(series.number for series in counts)
    listed = "; ".join(f"{series.number or 'no number'} ({counts[series]} slices)" for series in shown)
    which = "" if not wanted else f" that match {wanted!r}" if matches else f", none of them {wanted!r}"
    error = InputError(
        f"{folder} holds {len(shown)} series{which}: {listed}. Choose one with --series NUMBER (series= in Python); "
        "`probseg info` on the folder describes them."
    )
    # Descriptions and UIDs can identify a patient. A note is no part of the message, so no log or report gets it.
    error.add_note(
        "; ".join(
            f"{series.number if series.number and numbers[series.number] == 1 else series.uid} "
            f"({series.description or 'no description'}, {counts[series]} slices)"
            for series in shown
        )
    )
    raise error
