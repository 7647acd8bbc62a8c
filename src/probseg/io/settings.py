"""Settings files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from probseg.errors import InputError
from probseg.io.guards import read_text
from probseg.io.paths import FilePath


def read_settings(path: FilePath) -> dict[str, Any]:
    """A TOML file, with every key spelt as in Python: `Bin-Width` becomes `bin_width`."""
    try:
        return _respelt(path, tomllib.loads(read_text(Path(path))))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines such as radius = 2, contrast = "t1" or bias = false.'
        ) from None


def _respelt(path: FilePath, table: Mapping[str, Any]) -> dict[str, Any]:
    settings = {}
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_").lstrip("_")
        if name in settings:
            raise InputError(f"{path} sets {name} twice, in two spellings; remove one.")
        settings[name] = _respelt(path, value) if isinstance(value, dict) else value
    return settings
