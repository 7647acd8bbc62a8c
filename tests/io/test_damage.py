"""Damaged files give a clear refusal or a valid image, in bounded memory."""

import gzip
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import probseg
from probseg import Grid, InputError, io
from tests.io.samples import labels_on, right_handed, square, volume, write_series, write_structures
from tests.io.test_dicom import write_enhanced

capped = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")


def refusals(rounds, paths):
    command = [sys.executable, "-m", "tests.io.mutation", str(rounds), *map(str, paths)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return [int(line.split()[0]) for line in done.stdout.splitlines()]


def write_samples(folder):
    scan = probseg.load(write_series(folder / "series"))
    photograph = probseg.load(volume("u1", (24, 20, 3)).data, channel_axis=-1)
    for ending in ".nii", ".nii.gz", ".nrrd", ".mha", ".mgz":
        io.write_image(volume(), folder / f"scan{ending}")
    for ending in ".png", ".jpg", ".tif", ".bmp":
        io.write_image(photograph, folder / f"photograph{ending}")
    for ending in ".nii", ".seg.nrrd", ".dcm":
        io.write_image(labels_on(scan.grid), folder / f"on-labels{ending}")
    write_structures(folder / "on-structures.dcm", scan.grid, {"a": [square(0.5, 5.5, 1), square(2, 3, 1)]})
    write_enhanced(folder / "enhanced.dcm", right_handed())
    io.write_model(folder / "a.model", "test", 1, {"a": 1}, {"x": np.eye(3)})
    io.write_table([{"id": "a", "image": "b, c"}] * 3, folder / "a.csv")
    (folder / "a.toml").write_text('radius = 2\n[brain]\ncontrast = "t1"\n')
    return [*filter(Path.is_file, folder.iterdir()), min((folder / "series").iterdir())]


@capped
def test_mutants_of_every_format(tmp_path):
    paths = write_samples(tmp_path)
    refused = refusals(50, paths)
    assert len(refused) == len(paths) and all(refused)


@capped
def test_mutants_of_files_that_need_a_decoder(data):
    names = "dicom/jpeg_lossless/00.dcm", "dicom/jpegls/00.dcm", "dicom/jpeg2000/00.dcm", "other/minc2.mnc"
    assert sum(refusals(3, [data / "formats" / name for name in names])) > 0


def claiming(ending, side):
    """A few bytes whose header claims a cube of that side."""
    if ending == ".nrrd":
        head = f"NRRD0004\ntype: short\ndimension: 3\nsizes: {side} {side} {side}\nencoding: gzip\n\n"
        return head.encode() + gzip.compress(bytes(99))
    if ending == ".mha":
        head = (
            f"DimSize = {side} {side} {side}\nCompressedData = True\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
        )
        return head.encode() + zlib.compress(bytes(99))
    if ending == ".mgz":
        return gzip.compress(struct.pack(">6i", 1, side, side, side, 1, 4).ljust(400, b"\0"))
    content = io.nifti_header(Grid.regular((side,) * 3, 1), "i2") + bytes(400)
    return gzip.compress(content) if ending == ".nii.gz" else content


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha", ".mgz"])
@pytest.mark.parametrize(("side", "cause"), [(3000, "claims 54 GB.*limit"), (1000, "truncated.*claims 2 GB")])
def test_a_header_is_checked_before_anything_is_allocated(tmp_path, ending, side, cause):
    (tmp_path / f"a{ending}").write_bytes(claiming(ending, side))
    with pytest.raises(InputError, match=cause):
        probseg.load(tmp_path / f"a{ending}")


@pytest.mark.parametrize("side", [13000, 60000])
def test_a_huge_picture_is_refused(tmp_path, side):
    io.write_image(probseg.load(np.zeros((2, 2), "u1")), tmp_path / "a.bmp")
    content = bytearray((tmp_path / "a.bmp").read_bytes())
    content[18:26] = struct.pack("<ii", side, side)
    (tmp_path / "a.bmp").write_bytes(content)
    with pytest.raises(InputError, match="limit"):
        probseg.load(tmp_path / "a.bmp")


@pytest.mark.parametrize("ending", [".png", ".jpg", ".bmp", ".tif"])
@pytest.mark.parametrize("height", [41, 9000])
def test_a_picture_with_fewer_rows_than_it_claims_is_refused(tmp_path, ending, height):
    path = tmp_path / f"a{ending}"
    io.write_image(probseg.load(volume("u1", (24, 640, 1)).data[..., 0]), path)
    content = bytearray(path.read_bytes())
    if ending == ".png":
        content[20:24] = struct.pack(">i", height)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    elif ending == ".jpg":
        struct.pack_into(">H", content, content.index(b"\xff\xc0") + 5, height)
    else:
        struct.pack_into("<i", content, 22 if ending == ".bmp" else content.index(b"\1\1\4\0") + 8, height)
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"truncated|damaged"):
        probseg.load(path)


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha", ".mgz", ".png"])
def test_no_flipped_bit_in_compressed_voxels_goes_unnoticed(tmp_path, ending):
    image, path = volume("u1", (30, 30, 1)), tmp_path / f"a{ending}"
    io.write_image(image, path)
    content, expected = path.read_bytes(), probseg.load(path).data
    for at in range(len(content) - 500, len(content), 7):
        path.write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        try:
            found = probseg.load(path)
        except InputError:
            continue
        np.testing.assert_array_equal(found.data, expected)
