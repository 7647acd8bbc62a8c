"""Files as scanners and other programs wrote them, against what independent readers agree on."""

import csv
import os
import re
from pathlib import Path

import numpy as np
import pytest

import probseg
from probseg import InputError
from probseg.errors import collect_warnings

FORMATS = Path(os.environ.get("PROBSEG_DATA", Path(__file__).parents[3] / "shared" / "data")) / "formats"
TABLE = FORMATS / "expected.tsv"
ROWS = list(csv.DictReader(TABLE.read_text().splitlines(), delimiter="\t")) if TABLE.is_file() else []
CAUSES = {
    "4d_20_volumes.nii": "4D with 20 volumes.*--volume",
    "4d.mgz": "4D with 2 volumes.*--volume",
    "Overlapping.seg.nrrd": "overlapping segments in 2 layers.*--segment",
    "tilt_uneven": r"uneven slice spacing \(steps of 4.22, 1.14, 7.38 mm\) and gantry tilt.*--resample-slices",
    "gap": "missing slices.*202.5 mm gap",
    "localizers": "localizers with different orientations",
    "missing_slice": "a missing slice",
    "duplicate_slice": "two slices at one position",
    "two_series": "2 series: 9 .*5 slices.*201 .*8 slices.*--series",
    "truncated_slice": "03.dcm is a truncated file",
    "enhanced_two_types.dcm": "2 volumes.*magnitude.*field map.*--volume",
    "mosaic.dcm": "Siemens mosaic",
    "seg_overlap.dcm": "overlapping segments.*--segment",
    "rtstruct.dcm": "RTSTRUCT.*contours.*not voxels.*--reference",
    "multipage.tiff": "3 pages.*--volume",
    "bad_crc.nii.gz": "gzip checksum mismatch",
    "huge_header.nii.gz": "header claims 54 GB",
}


def rows(keep):
    return pytest.mark.parametrize("row", [pytest.param(row, id=row["path"]) for row in ROWS if keep(row["expect"])])


def numbers(text):
    return np.array(text.split(","), float)


@rows(lambda expect: expect == "read")
def test_reads(row):
    with collect_warnings() as warnings:
        image = probseg.load(FORMATS / row["path"])
    assert bool(warnings) == ("warn" in row["note"])
    assert "x".join(map(str, image.data.shape)) == row["shape"]
    found = np.nanmin(image.data), np.nanmax(image.data), np.nanmean(image.data, dtype=float)
    level = 1 if "tolerance 1 level" in row["note"] else 1e-6
    assert found == pytest.approx([float(row[key]) for key in ("min", "max", "mean")], rel=1e-5, abs=level)
    if row["ras_affine_3x4"]:
        assert image.grid.spacing == pytest.approx(numbers(row["spacing_mm"]), abs=1e-4)
        assert image.grid.affine[:3].ravel() == pytest.approx(numbers(row["ras_affine_3x4"]), abs=1e-3)
        weights = np.nan_to_num(image.data.astype(float) - found[0])
        index = [(weights * along).sum() / weights.sum() for along in np.indices(weights.shape, sparse=True)]
        assert (image.grid.affine @ (*index, 1))[:3] == pytest.approx(numbers(row["intensity_centroid_ras"]), abs=0.01)


@rows(lambda expect: "refuse" in expect and "warning" not in expect)
def test_refuses_with_the_cause(row):
    with pytest.raises(InputError, match=CAUSES.get(Path(row["path"]).name, "truncated file")):
        probseg.load(FORMATS / row["path"])


@rows(lambda expect: "warning" in expect)
def test_warns_of_a_missing_orientation(row):
    with pytest.warns(probseg.ProbsegWarning, match="left and right"):
        image = probseg.load(FORMATS / row["path"])
    assert image.grid.spacing == pytest.approx(numbers(re.search(r"spacing ([\d.,]+)", row["expect"])[1]))
