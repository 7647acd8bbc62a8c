"""Settings files."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from probseg.errors import InputError
from probseg.io.guards import read_text
from probseg.io.paths import FilePath


def read_settings(path: FilePath) -> dict[str, Any]:
    """A TOML file, with every key spelt as in Python: `Bin-Width` becomes `bin_width`."""
    text = read_text(Path(path))
    try:
        return _respelt(path, tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = " in " + repr(text.split("\n")[int(place[1]) - 1][:80]) if place else ""  # shows unseen characters
        raise InputError(
            f"{path} is not valid TOML: {error}{line}. "
            'Write lines such as radius = 2, contrast = "t1" or denoise = false.'
        ) from None


def _respelt(path: FilePath, table: Mapping[str, Any]) -> dict[str, Any]:
    settings = {}
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_").lstrip("_")
        if name in settings:
            raise InputError(f"{path} sets {name} twice, in two spellings; remove one.")
        settings[name] = _respelt(path, value) if isinstance(value, dict) else value
    return settings
