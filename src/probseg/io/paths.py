"""What a file's name says: its format, and the case that it belongs to."""

import os
from pathlib import Path

FilePath = str | os.PathLike[str]

FORMATS = {
    "nifti": (".nii.gz", ".nii", ".hdr.gz", ".hdr", ".img.gz", ".img"),
    "mgh": (".mgz", ".mgh.gz", ".mgh"),
    "minc": (".mnc.gz", ".mnc"),
    "nrrd": (".seg.nrrd", ".nrrd", ".seg.nhdr", ".nhdr"),
    "metaimage": (".mha", ".mhd"),
    "dicom": (".dcm", ".dicom", ".ima"),
    "photo": (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff"),
}
_BARE_STARTS = (b"\2\0\0\0", b"\x08\0\0\0", b"\x08\0\5\0", b"\x08\0\x08\0")  # older files have no preamble
_FORMAT_OF = {ending: name for name, endings in FORMATS.items() for ending in endings}


def ending(path: FilePath) -> str:
    """The known extension of `path` in lower case, or ""."""
    name = Path(path).name.lower()
    return next((known for known in _FORMAT_OF if name.endswith(known)), "")


def format_of(path: FilePath) -> str | None:
    """The key in `FORMATS` that the name stands for."""
    return _FORMAT_OF.get(ending(path))


def case_name(path: FilePath) -> str:
    """The name without its known extension: `run0.6_x.nii.gz` gives `run0.6_x`, and a folder its own name."""
    name = Path(os.path.normpath(Path(path).absolute())).name
    return name[: len(name) - len(ending(name))] or name


def is_image(path: FilePath) -> bool:
    """Whether a folder's listing should count this name: not hidden files, nor the data half of a pair."""
    return not Path(path).name.startswith(".") and ending(path) not in ("", ".img", ".img.gz")


def is_dicom_file(path: Path) -> bool:
    """By the marker after the preamble, because scanners give their files any name, or by the extension."""
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    if (known := format_of(path)) and ending(path) != ".img":  # some scanners' slices, and Analyze's voxels
        return known == "dicom"
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (not known and start[:4] in _BARE_STARTS)


def is_dicom_folder(path: FilePath) -> bool:
    """Whether `path` is a folder with DICOM files directly in it, or a disc's root with a DICOMDIR."""
    folder = Path(path)
    return folder.is_dir() and ((folder / "DICOMDIR").is_file() or any(map(is_dicom_file, folder.iterdir())))
