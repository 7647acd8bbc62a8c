"""Where the ICBM152 2009a template's files are. They come with nilearn."""

from importlib.util import find_spec
from pathlib import Path

from probseg.errors import InputError


def icbm152_file(kind: str) -> Path:
    """The 1 mm "t1", "gm" or "wm" file, found without importing nilearn, which takes seconds."""
    package = find_spec("nilearn")
    name = f"mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz"
    path = Path(package.origin).parent / "datasets" / "data" / name if package and package.origin else None
    if path is None or not path.is_file():
        raise InputError("The ICBM152 template, which comes with nilearn, is missing; reinstall nilearn with pip.")
    return path
