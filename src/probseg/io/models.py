"""Model files: one zip of `model.json` and `.npy` arrays. Loading one runs no code."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.io.guards import MAX_TEXT_BYTES, refusing, size_text
from probseg.io.output import atomic
from probseg.io.paths import FilePath

MAX_MODEL_BYTES = 2 * 10**9
_INDEX = "model.json"


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A model file's content. `digest` is of that content, so it does not depend on how it was compressed."""

    version: int
    meta: dict[str, Any]
    arrays: dict[str, np.ndarray]
    digest: str


def _digest(members: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name in sorted(members):
        digest.update(f"{name}:{len(members[name])}:".encode())
        digest.update(members[name])
    return digest.hexdigest()[:16]


def write_model(
    path: FilePath, kind: str, version: int, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> str:
    """Write a model, the same bytes for the same content, and return its digest. The order of `meta` is kept."""
    index = {"format": "probseg model", "kind": kind, "version": version, "arrays": sorted(arrays), "meta": meta}
    members = {_INDEX: json.dumps(index, indent=1, default=lambda value: value.tolist()).encode()}
    for name in sorted(arrays):
        content = io.BytesIO()
        np.lib.format.write_array(content, np.asarray(arrays[name], order="C"), (1, 0), allow_pickle=False)
        members[f"{name}.npy"] = content.getvalue()
    with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, member in members.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, member, zipfile.ZIP_DEFLATED)
    return _digest(members)


def read_model(path: FilePath, kind: str, newest_version: int) -> StoredModel:
    """Read a model of this `kind`, refusing one whose format is newer than this release knows."""
    path = Path(path).expanduser()
    with refusing(path, f"a probseg {kind} model"), zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        if size > MAX_MODEL_BYTES or archive.getinfo(_INDEX).file_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} claims {size_text(size)}, over the limit of {size_text(MAX_MODEL_BYTES)}.")
        members = {_INDEX: _member(archive, _INDEX)}
        index = json.loads(members[_INDEX])
        if index["kind"] != kind:
            raise InputError(f"{path} is a {index['kind']} model, but this needs a {kind} model.")
        if not 1 <= index["version"] <= newest_version:
            raise InputError(
                f"{path} has model format {index['version']}, but this release reads up to {newest_version}; "
                "upgrade probseg."
            )
        members |= {f"{name}.npy": _member(archive, f"{name}.npy") for name in index["arrays"]}
        arrays = {name: _array(members[f"{name}.npy"]) for name in index["arrays"]}
        return StoredModel(index["version"], dict(index["meta"]), arrays, _digest(members))


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the size that the archive states, which has been checked."""
    with archive.open(name) as file:
        return file.read(archive.getinfo(name).file_size + 1)


def _array(content: bytes) -> np.ndarray:
    """Only what the bytes hold is allocated, whatever shape their header claims."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    values = np.frombuffer(content, dtype, math.prod(shape), file.tell())
    return values.reshape(shape, order="F" if fortran else "C").copy()
