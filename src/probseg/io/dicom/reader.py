"""Which of the things in a DICOM file or folder to read, and as what."""

from collections import defaultdict
from pathlib import Path

from probseg.errors import InputError, warn
from probseg.io.choices import chosen
from probseg.io.dicom.frames import Frame, frames_of, is_picture, open_dataset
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
            return _read_folder(path if path.is_dir() else path.parent, like)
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
    frames = frames_of(path, dataset)
    return read_photograph(path, frames) if frames[0].storage.colour else read_series(path, frames)


def _dicom_files(folder: Path) -> list[Path]:
    """Those in the folder itself or, if it has none, anywhere below it."""
    for pattern in ("*", "**/*"):
        paths = sorted(folder.glob(pattern))
        if files := [path for path in paths if is_dicom_file(path)]:
            for path in set(paths) - set(files):
                if not path.suffix and not path.name.startswith(".") and path.is_file() and path.stat().st_size < 132:
                    warn(f"{path} is too short to be DICOM and is left out; check that the series is complete.")
            return files
    raise InputError(f"{folder} is a folder with no DICOM files; give an image file, or the folder of a series.")


def _read_folder(folder: Path, like: Grid | None) -> Image | LabelMap:
    files = _dicom_files(folder)
    series: dict[str, list[Frame]] = defaultdict(list)
    labels, doses = [], []
    for done, path in enumerate(files):
        step("Reading DICOM headers", done, len(files))
        with refusing(path, "a valid DICOM file"):
            dataset = open_dataset(path)
            if dataset.get("Modality") in _LABELS:
                labels.append(path)
            elif dataset.get("Modality") == "RTDOSE":
                doses.append(path)
            elif is_picture(dataset):
                frames = frames_of(path, dataset)
                series[frames[0].series.uid] += frames
    if series:
        frames = _choose_series(folder, list(series.values()))
        return read_photograph(folder, frames) if frames[0].storage.colour else read_series(folder, frames)
    if len(others := labels or doses) != 1:
        names = ", ".join(path.name for path in others or files[:3])
        raise InputError(f"{folder} holds no image series, only {names}; give one file, or another folder.")
    with refusing(others[0], "a valid DICOM file"):
        return _read_file(others[0], like)


def _choose_series(folder: Path, found: list[list[Frame]]) -> list[Frame]:
    if len(found) == 1:
        return found[0]
    wanted = (chosen.get().series or "").strip().casefold()
    matches = [frames for frames in found if wanted and wanted in map(str.casefold, frames[0].series)]
    if len(matches) == 1:
        return matches[0]
    found = sorted(matches or found, key=lambda frames: (frames[0].series.number.zfill(12), frames[0].series.uid))
    numbers = [frames[0].series.number for frames in found]
    described = []
    for frames in found:
        series = frames[0].series
        handle = series.number if series.number and numbers.count(series.number) == 1 and not matches else series.uid
        described.append(f"{handle} ({series.description or 'no description'}, {len(frames)} slices)")
    which = "" if not wanted else f" that match {wanted!r}" if matches else f", none of them {wanted!r}"
    raise InputError(
        f"{folder} holds {len(found)} series{which}: {'; '.join(described)}. "
        "Choose one with --series NUMBER (series= in Python)."
    )
