from fnmatch import fnmatch
from importlib.resources import files

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import probseg
from probseg.io import label_colour, to_simpleitk, write_image
from probseg.io.paths import FORMATS
from probseg.space import Grid, Image, LabelMap
from tests.cohort import examples
from tests.napari.driving import clear, open_file, settle

SAGITTAL = Grid((20, 12, 10), [[0, 0, 4.0, -18], [-2, 0, 0, 19], [0, 3, 0, -16.5], [0, 0, 0, 1]])


def marked_scan():
    """Bright only to the patient's right, front and top."""
    places = np.indices(SAGITTAL.shape).transpose(1, 2, 3, 0) @ SAGITTAL.affine[:3, :3].T + SAGITTAL.affine[:3, 3]
    return Image((places > 0).all(-1).astype(np.int16) * 100, SAGITTAL)


def test_the_manifest_offers_every_format(viewer):
    from npe2 import PluginManifest

    (reader,) = PluginManifest.from_file(files("probseg.napari") / "napari.yaml").contributions.readers
    for ending in (ending for endings in FORMATS.values() for ending in endings):
        assert any(fnmatch(f"a{ending}", pattern) for pattern in reader.filename_patterns), ending


def test_arrows_on_the_canvas_name_the_patients_left(viewer, tmp_path):
    write_image(marked_scan(), tmp_path / "scan.nii.gz")
    viewer.canvas.overlays.axes.visible = False
    open_file(viewer, tmp_path / "scan.nii.gz")
    assert viewer.canvas.overlays.axes.visible and viewer.dims.axis_labels[viewer.dims.displayed[-1]] == "left"


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha", ".mgz"])
def test_a_scan_has_its_place_in_millimetres(viewer, tmp_path, ending):
    path, scan = tmp_path / f"scan{ending}", marked_scan()
    if ending == ".mgz":
        nib.save(nib.MGHImage(scan.data, SAGITTAL.affine), path)
    else:
        sitk.WriteImage(to_simpleitk(scan), path)
    layer = open_file(viewer, path)
    assert np.allclose(layer.scale, (3, 2, 4)) and str(layer.units[0]) == "millimeter"
    bright = np.array([layer.data_to_world(index) for index in np.argwhere(layer.data)])
    assert len(bright) == np.count_nonzero(scan.data) and (bright < 0).all()


def test_on_screen_the_front_is_up_and_the_patients_right_is_left(viewer, tmp_path):
    write_image(marked_scan(), tmp_path / "scan.nii.gz")
    open_file(viewer, tmp_path / "scan.nii.gz")
    viewer.dims.set_point(0, -8)
    settle()
    viewer.canvas.overlays.axes.visible = False
    picture = viewer.screenshot(flash=False)[..., 0] > 128
    rows, columns = np.nonzero(picture)
    assert rows.size > 1000 and rows.max() <= len(picture) / 2 + 2 and columns.max() <= picture.shape[1] / 2 + 2


def test_labels_are_named_and_coloured(viewer, tmp_path):
    labels = LabelMap(marked_scan().data * 3, SAGITTAL, {300: "liver"})
    write_image(labels, tmp_path / "organs.nii.gz")
    nib.save(nib.Nifti1Image(labels.data.astype("f4"), SAGITTAL.affine), tmp_path / "a_mask.nii.gz")
    (tmp_path / "labels.tsv").write_text("index\tname\n300\tliver\n")
    for name in ("organs", "a_mask"):
        layer = open_file(viewer, tmp_path / f"{name}.nii.gz")
        viewer.dims.set_point(0, -7.5)
        assert "name: liver" in layer.get_status((-7.5, -5, -6), world=True)["value"]
        assert np.allclose(layer.get_color(300)[:3] * 255, label_colour(300), atol=1)


def test_a_photograph_is_in_colour_and_other_channels_are_layers(viewer, tmp_path):
    rgb = np.random.default_rng(0).integers(0, 255, (8, 9, 3), np.uint8)
    write_image(Image(rgb, Grid.regular((8, 9)), ("R", "G", "B")), tmp_path / "photo.png")
    photo = open_file(viewer, tmp_path / "photo.png")
    assert photo.rgb and np.array_equal(photo.data, rgb)
    clear(viewer)
    write_image(Image(np.ones((*SAGITTAL.shape, 3), "f4"), SAGITTAL, ("a", "b", "c")), tmp_path / "maps.nii.gz")
    open_file(viewer, tmp_path / "maps.nii.gz")
    assert {layer.name: layer.visible for layer in viewer.layers} == {"maps a": True, "maps b": False, "maps c": False}


def test_a_result_opens_from_its_folder_or_its_labels(viewer, notices, tmp_path):
    images, seeds = examples.cohort(tmp_path, "ab")
    probseg.run("walk", images, tmp_path / "out", seeds=seeds)
    open_file(viewer, tmp_path / "out")
    open_file(viewer, tmp_path / "out" / "b_dseg.nii.gz")
    assert [layer.name for layer in viewer.layers] == [f"{c} {n}" for c in "ab" for n in ("p(1)", "p(2)", "labels")]
    assert "first of 2 cases" in notices[0][1]


def test_other_folders_are_left_alone_and_a_bad_file_is_explained(viewer, tmp_path):
    from probseg.napari.reader import get_reader

    (tmp_path / "cut.nii.gz").write_bytes(b"\x1f\x8b\x08")
    assert get_reader(str(tmp_path)) is None
    with pytest.raises(probseg.InputError, match=r"cut\.nii\.gz"):
        open_file(viewer, tmp_path / "cut.nii.gz")
