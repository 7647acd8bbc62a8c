"""Decoders that crash or hang on a damaged file (GDCM, HDF5) run in a process of their own, with limits.

The child runs this file as a script. It writes each job's result to stdout, after its length.
"""

import ctypes
import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any


def decoded(decoder: str, jobs: Sequence[Any]) -> Generator[bytes, None, None]:
    """The result of each job in turn, or a `ValueError` with the decoder's last words."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryFile() as asked, tempfile.TemporaryFile() as said:
        asked.write(json.dumps(jobs).encode())
        asked.seek(0)
        command = [sys.executable, "-P", "-W", "ignore", __file__, decoder]
        with subprocess.Popen(command, stdin=asked, stdout=subprocess.PIPE, stderr=said, env=environment) as child:
            assert child.stdout
            try:
                for _ in jobs:
                    size = int.from_bytes(child.stdout.read(8), "little")
                    if not size or len(content := child.stdout.read(size)) < size:
                        child.wait()
                        said.seek(0)
                        words = said.read(10**6).decode(errors="replace").strip().splitlines()
                        raise ValueError(words[-1] if words and child.returncode == 1 else "its decoder failed")
                    yield content
            finally:
                child.kill()


def _allow(size: int) -> None:
    """Limit this process to the memory and further time that decoding `size` bytes can need."""
    if sys.platform == "win32":
        return
    import resource

    seconds = int(sum(os.times()[:2])) + 4 + size // 10**6
    for kind, limit in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, seconds),
        (resource.RLIMIT_AS, 2**30 + 8 * size),
    ):
        with suppress(ValueError, OSError):  # a lower limit is already in force
            resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))


def _dicom(path: str, shape: list[int], size: int) -> bytes:
    """The stored values of every frame, in native byte order."""
    import gdcm

    _allow(size)
    gdcm.Trace.WarningOff()
    complaints = os.lseek(2, 0, os.SEEK_CUR)
    reader = gdcm.ImageReader()
    reader.SetFileName(path)
    image = reader.GetImage() if reader.Read() else None
    if image is None or [image.GetRows(), image.GetColumns()] != shape or image.GetBufferLength() != size:
        sys.exit("its compressed pixels do not match its header")
    change = gdcm.ImageChangeTransferSyntax()  # GetBuffer would hand the pixels over as text, which is slow to undo
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.ExplicitVRLittleEndian))
    change.SetInput(image)
    content = change.GetOutput().GetDataElement().GetByteValue() if change.Change() else None
    os.lseek(2, complaints, os.SEEK_SET)
    # libjpeg only says so when it has had to make pixels up.
    if content is None or int(str(content.GetLength())) < size or b"Corrupt JPEG data" in os.read(2, 10**5):
        sys.exit("its compressed pixels cannot be decoded")
    return ctypes.string_at(int(content.GetVoidPointer()), size)


def _minc(path: str, max_bytes: int) -> bytes:
    """The affine and the rescaled values, as two `.npy` files end to end."""
    import nibabel
    import numpy as np

    _allow(0)
    image: Any = nibabel.load(path)
    size = int(np.prod(image.shape, dtype=object)) * image.get_data_dtype().itemsize
    if size > max_bytes:
        sys.exit(f"the header claims {size / 1e9:.3g} GB, more than the file can hold or the limit allows")
    _allow(4 * size)
    values = np.asarray(image.dataobj)
    content = io.BytesIO()
    np.save(content, image.affine)
    np.save(content, values.astype("f4") if image.get_data_dtype().itemsize <= 2 else values)
    return content.getvalue()


def _serve(decoder: Any) -> None:
    with os.fdopen(os.dup(1), "wb") as results:
        os.dup2(2, 1)  # whatever a library prints must not end up among the pixels
        for job in json.load(sys.stdin):
            content = decoder(*job)
            results.writelines([len(content).to_bytes(8, "little"), content])
            results.flush()


if __name__ == "__main__":
    _serve({"dicom": _dicom, "minc": _minc}[sys.argv[1]])
