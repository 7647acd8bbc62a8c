import gzip
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import probseg
from probseg import Image, InputError, io
from probseg.errors import collect_warnings
from probseg.io import nifti_fields
from tests.io.samples import affine, labels_on, volume

GEOMETRY = "qform_code sform_code quatern_b quatern_c quatern_d qoffset_x qoffset_y qoffset_z srow_x srow_y srow_z"


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(("qform", "sform"), [(1, 0), (0, 4), (1, 2), (0, 0)])
def test_a_result_keeps_the_geometry_of_its_source_but_not_its_text(tmp_path, kind, qform, sform):
    source = kind(volume().data, None)
    source.header.set_qform(affine(1), qform)
    source.header.set_sform(affine(2), sform)
    source.header.set_xyzt_units("meter")
    source.header["descrip"] = "Private Person"
    source.to_filename(tmp_path / "a.nii")
    with collect_warnings() as warnings:
        image = probseg.load(tmp_path / "a.nii")
    assert bool(warnings) == ((qform, sform) != (1, 0))
    io.write_image(labels_on(image.grid), tmp_path / "b.nii")
    before, after = (nibabel.load(tmp_path / name).header for name in ("a.nii", "b.nii"))
    for name in [*GEOMETRY.split(), "pixdim", "xyzt_units", "sizeof_hdr"]:
        np.testing.assert_array_equal(after[name], before[name])
    np.testing.assert_allclose(image.grid.affine[:3], before.get_best_affine()[:3] * 1000, atol=0.01)
    assert b"Private" not in (tmp_path / "b.nii").read_bytes()


def test_a_moved_grid_does_not_keep_a_stale_header(tmp_path):
    io.write_image(volume(), tmp_path / "a.nii")
    image = probseg.load(tmp_path / "a.nii")
    io.write_image(
        Image(image.data, probseg.Grid(image.grid.shape, affine(5), header=image.grid.header)), tmp_path / "b.nii"
    )
    np.testing.assert_allclose(nibabel.load(tmp_path / "b.nii").affine, affine(5), atol=1e-4)


@given(seed=st.integers(0, 10**6), half_turn=st.sampled_from([None, (-1, -1, 1), (1, -1, -1), (-1, 1, 1)]))
def test_the_qform_is_the_affine(seed, half_turn):
    matrix = np.diag([*half_turn, 1.0]) if half_turn else affine(seed)
    geometry = nifti_fields.new_geometry(probseg.Grid((2, 2, 2), matrix)) | {"sform_code": 0}
    np.testing.assert_allclose(nifti_fields.affine_of("a", geometry, (2, 2, 2)), matrix, atol=2e-3)


def test_a_streamed_file_is_the_written_one(tmp_path):
    grid = volume().grid
    maps = Image(np.random.default_rng(0).random((*grid.shape, 2), "f4"), grid, ("a", "b"))
    (tmp_path / "a.nii").write_bytes(io.nifti_header(grid, "f4", maps.channels) + maps.data.tobytes("F"))
    io.gzip_file(tmp_path / "a.nii", tmp_path / "a.nii.gz")
    io.write_image(maps, tmp_path / "b.nii")
    assert gzip.decompress((tmp_path / "a.nii.gz").read_bytes()) == (tmp_path / "b.nii").read_bytes()


def test_one_of_several_volumes_can_be_chosen(tmp_path):
    data = np.arange(120, dtype="i2").reshape(2, 3, 4, 5)
    nibabel.Nifti1Image(data, np.eye(4)).to_filename(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(probseg.load(tmp_path / "a.nii.gz", volume=3).data, data[..., 3])
    with io.reading(volume=4):
        np.testing.assert_array_equal(probseg.load(tmp_path / "a.nii.gz").data, data[..., 4])
    for options in {}, {"volume": 5}:
        with pytest.raises(InputError, match=r"5 volumes.*--volume.*0 to 4"):
            probseg.load(tmp_path / "a.nii.gz", **options)


def test_colour_voxels_become_channels(tmp_path):
    data = np.arange(72, dtype="u1").reshape(2, 3, 4, 3)
    packed = data.view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]
    nibabel.Nifti1Image(packed, np.eye(4)).to_filename(tmp_path / "a.nii")
    np.testing.assert_array_equal(probseg.load(tmp_path / "a.nii").channel("G"), data[..., 1])


def test_reading_imports_nothing_heavy(tmp_path):
    io.write_image(volume(), tmp_path / "a.nii.gz")
    code = "import probseg, sys; probseg.load(sys.argv[1]); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.nii.gz"], text=True).split()
    assert "numpy" in imported
    assert not {"pydicom", "nibabel", "SimpleITK", "numba", "scipy", "pydantic"} & set(imported)


@pytest.mark.parametrize("matrix", [True, False], ids=["mat file", "origin field"])
def test_analyze_lies_where_spm_puts_it_and_so_does_its_result(tmp_path, matrix):
    theirs = nibabel.Spm2AnalyzeImage(volume().data, affine() if matrix else None)
    theirs.header["origin"][:3] = 2, 3, 7
    theirs.to_filename(tmp_path / "a.img")
    with probseg.errors.collect_warnings() as warnings:
        io.write_image(probseg.load(tmp_path / "a.hdr"), tmp_path / "b.nii")
    assert bool(warnings) != matrix
    expected = affine() if matrix else nibabel.load(tmp_path / "a.hdr").affine
    np.testing.assert_allclose(nibabel.load(tmp_path / "b.nii").affine, expected, atol=1e-4)


def test_time_fields_are_kept_unless_the_fourth_axis_holds_channels(tmp_path):
    theirs = nibabel.Nifti1Image(volume().data, affine())
    theirs.header.set_xyzt_units("mm", "sec")
    theirs.header["pixdim"][4:] = 2.5, 0, 0, 0
    image = probseg.load(theirs)
    header = io.to_nibabel(image).header
    assert (header.get_xyzt_units(), header["pixdim"][4:].tolist()) == (("mm", "sec"), [2.5, 0, 0, 0])
    header = io.to_nibabel(probseg.Image(image.data[..., None], image.grid, ("a",))).header
    assert (header.get_xyzt_units(), header["pixdim"][4]) == (("mm", "unknown"), 1)
