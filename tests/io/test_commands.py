import json

import numpy as np
import pytest

import probseg
from probseg import Image, io
from probseg.cli import main
from tests.io.samples import labels_on, right_handed, square, volume, write_series, write_structures


def run(*words):
    return main(list(map(str, words)))


def test_info_gives_strict_json_and_plain_lines(tmp_path, capsys):
    image = volume("f4")
    image.data[0, 0, :2] = np.nan, np.inf
    io.write_image(image, tmp_path / "a.nii")
    assert run("info", tmp_path / "a.nii", "--json") == 0
    told = json.loads(capsys.readouterr().out)
    assert (told["shape"], told["non_finite"]) == ([9, 8, 7], 2)
    assert told["mean"] == pytest.approx(image.data.ravel()[2:].mean())
    np.testing.assert_allclose(told["affine"], image.grid.affine, atol=1e-4)
    assert run("info", tmp_path / "a.nii") == 0
    assert "9 x 8 x 7" in capsys.readouterr().out


def test_a_refusal_names_the_option_that_opens_the_file(tmp_path, capsys):
    write_series(write_series(tmp_path, number=1), right_handed(shape=(4, 5, 6)), number=2)
    assert run("info", tmp_path) == 2
    assert "--series" in capsys.readouterr().err
    assert run("info", tmp_path, "--series", 2, "--json") == 0
    assert json.loads(capsys.readouterr().out)["shape"] == [4, 5, 6]


def test_contours_convert_to_a_seg_and_on_to_nifti(tmp_path):
    series = write_series(tmp_path / "series")
    write_structures(tmp_path / "rt.dcm", right_handed().grid, {"a": [square(0.5, 3.5, 1)], "b": [square(1, 2, 1)]})
    assert run("convert", tmp_path / "rt.dcm", "--reference", series, "--segment", "a", "-o", tmp_path / "seg.dcm") == 0
    assert run("convert", tmp_path / "seg.dcm", "--reference", series, "-o", tmp_path / "a.nii.gz") == 0
    found = probseg.load_labels(tmp_path / "a.nii.gz")
    assert (found.grid.shape, found.data.sum(), found.names) == ((9, 8, 7), 9, {1: "a"})


def test_convert_names_labels_and_picks_a_channel(tmp_path):
    grid = volume().grid
    maps = Image(np.stack([volume().data, labels_on(grid, {1: "", 2: ""}).data], -1), grid, ("scan", "labels"))
    io.write_image(maps, tmp_path / "a.nii")
    assert (
        run("convert", tmp_path / "a.nii", "--channel", "labels", "--names", "1=liver", "-o", tmp_path / "a.seg.nrrd")
        == 0
    )
    assert probseg.load_labels(tmp_path / "a.seg.nrrd").names == {1: "liver", 2: "label 2"}


@pytest.mark.parametrize("output", ["a.nii", "a.gif", "a.png", "a.dcm"])
def test_a_refused_conversion_changes_nothing(tmp_path, capsys, output):
    io.write_image(volume(), tmp_path / "a.nii")
    before = (tmp_path / "a.nii").read_bytes()
    assert run("convert", tmp_path / "a.nii", "-o", tmp_path / output) == 2
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    assert len(capsys.readouterr().err.splitlines()) == 1
