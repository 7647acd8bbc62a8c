"""Maps and tables on disk, from Python and from the command line."""

import csv
import tracemalloc

import nibabel
import numpy as np
import pytest
import zarr

import probseg
from probseg import InputError, io, progress, texture
from probseg.cli import main
from probseg.texture import plan
from tests.texture.test_maps import smooth_levels

AFFINE = np.array([[0, -0.7, 0, 150], [0.8, 0, 0, -20], [0, 0, 2.5, 7], [0, 0, 0, 1]])


@pytest.fixture
def scan(tmp_path):
    levels = smooth_levels((21, 19, 9), 300).astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(levels, AFFINE), tmp_path / "scan.nii.gz")
    nibabel.save(
        nibabel.Nifti1Image((np.indices(levels.shape)[1] > 10).astype(np.uint8), AFFINE), tmp_path / "mask.nii"
    )
    return tmp_path / "scan.nii.gz"


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".zarr"])
@pytest.mark.parametrize("blocks", [(4, 8, 21), (3, 5, 8)])
def test_streamed_files_equal_maps_in_memory(scan, ending, blocks, monkeypatch):
    mask, path = scan.with_name("mask.nii"), scan.with_name("out") / f"run0.6 é{ending}"
    expected = texture.maps(scan, mask)
    monkeypatch.setattr(plan, "block_shape", lambda _shape: blocks)
    for count in (1, 3):  # the second replaces the first
        with probseg.threads(count):
            assert texture.write_maps(scan, path, mask) == [path] == list(path.parent.iterdir())
    if ending == ".zarr":
        store = zarr.open_array(path)
        data, affine, channels, note = store[:], *(store.attrs[key] for key in ("affine", "channels", "note"))
    else:
        theirs, ours = nibabel.load(path), probseg.load(path)
        data, affine, channels, note = theirs.dataobj, theirs.affine, ours.channels, io.read_note(ours)
    assert np.array_equal(data, expected.data) and np.allclose(affine, AFFINE)
    assert tuple(channels) == texture.FEATURES and note == expected.provenance
    assert note["options"]["range"] == [expected.binning.low, expected.binning.high]


@pytest.mark.parametrize("ending", [".nii", ".zarr"])
def test_a_2d_image(tmp_path, ending):
    levels = smooth_levels((30, 20), 16)
    (path,) = texture.write_maps(levels, tmp_path / f"maps{ending}")
    written = zarr.open_array(path)[:] if ending == ".zarr" else probseg.load(path).data
    assert np.array_equal(written.squeeze(), texture.maps(levels).data)


def test_a_file_per_feature(scan):
    options = {"features": ["Imc1", "contrast"], "naming": "pyradiomics"}
    paths = texture.write_maps(scan, scan.with_name("m.nii.gz"), split=True, **options)
    assert [path.name for path in paths] == ["m_original_glcm_Imc1.nii.gz", "m_original_glcm_Contrast.nii.gz"]
    assert np.array_equal(
        np.stack([nibabel.load(path).dataobj for path in paths], -1), texture.maps(scan, **options).data
    )


def test_memory_holds_a_few_blocks_and_not_the_maps(tmp_path, monkeypatch):
    image = np.indices((64, 64, 128))[0].astype(np.uint8)
    monkeypatch.setattr(plan, "BLOCK_VOXELS", 1 << 12)
    texture.maps(image[:, :2, :2])  # loads the kernels
    tracemalloc.start()
    with probseg.threads(1):
        (path,) = texture.write_maps(image, tmp_path / "maps.nii")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10


@pytest.mark.parametrize("name", ["maps.nii.gz", "maps.zarr"])
def test_an_interruption_leaves_the_earlier_file_and_nothing_else(scan, name):
    def interrupt(stage, _done, _total):
        raise KeyboardInterrupt(stage)

    def content():
        return {path: path.is_file() and path.read_bytes() for path in scan.parent.rglob("*")}

    texture.write_maps(scan, scan.with_name(name), features="contrast")
    before = content()
    with progress.watch(interrupt), pytest.raises(KeyboardInterrupt, match="Texture maps"):
        texture.write_maps(scan, scan.with_name(name))
    assert content() == before


def test_inputs_and_other_peoples_stores_are_never_replaced(scan):
    mask, store = scan.with_name("mask.nii"), scan.with_name("theirs.zarr")
    zarr.create_array(store, data=np.arange(5))
    for path, words in [
        (scan, "an input"),
        (mask, "an input"),
        (store, "other than"),
        (scan.with_name("m.png"), ".zarr"),
    ]:
        with pytest.raises(InputError, match=words):
            texture.write_maps(scan, path, mask)
    with pytest.raises(InputError, match="an input"):
        texture.write_maps(scan, mask, probseg.load_labels(mask))


@pytest.mark.parametrize("name", ["maps.nii.gz", "maps.zarr"])
def test_a_tilde_is_the_home_folder(scan, name, monkeypatch):
    home = scan.with_name("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(scan.parent)
    assert texture.write_maps(scan, f"~/{name}", features="contrast") == [home / name] == list(home.iterdir())
    assert not scan.with_name("~").exists()


def test_the_maps_command(scan):
    path = scan.with_name("maps.nii")
    words = "--range -100 300 --levels 16 --radius 1 --aggregate averaged --features cluster_shade contrast"
    assert main(["texture", "maps", str(scan), "-o", str(path), *words.split(), "--directions", "1", "-1", "0"]) == 0
    options = {"range": (-100, 300), "levels": 16, "radius": 1, "aggregate": "averaged", "directions": [(1, -1, 0)]}
    expected = texture.maps(scan, features=["cluster_shade", "contrast"], **options)
    assert np.array_equal(nibabel.load(path).dataobj, expected.data)


def test_the_features_command(scan):
    mask, path = scan.with_name("mask.nii"), scan.with_name("table.csv")
    assert main(["texture", "features", str(scan), "--mask", str(mask), "-o", str(path), "--bin-width", "25"]) == 0
    with path.open() as file:
        written = [(row["aggregation"], float(row["contrast"])) for row in csv.DictReader(file)]
    assert written == [(row["aggregation"], row["contrast"]) for row in texture.features(scan, mask, bin_width=25)]


def test_the_features_command_shows_its_warnings(scan, capsys):
    assert main(["texture", "features", str(scan), "-o", str(scan.with_name("t.csv")), "--distance", "30"]) == 0
    assert "warning: scan: Label 1: No two voxels" in capsys.readouterr().err


@pytest.mark.parametrize(("command", "name"), [("maps", "out.nii"), ("features", "out.csv")])
def test_a_bin_width_that_erases_the_image_exits_with_2_and_writes_nothing(scan, command, name, capsys):
    assert main(["texture", command, str(scan), "-o", str(scan.with_name(name)), "--bin-width", "2500"]) == 2
    assert "bin width of 2500" in capsys.readouterr().err and not scan.with_name(name).exists()
