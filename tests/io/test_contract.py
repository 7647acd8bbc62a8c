"""What holds for every format: voxels, geometry and names survive, other libraries agree, and writes are safe."""

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

import probseg
from probseg import Grid, Image, InputError, LabelMap, io
from tests.io.samples import NAMES, affine, labels_on, volume, write_series

WITH_NAMES = [".nii", ".nii.gz", ".nrrd", ".mha"]
VOLUMES = [*WITH_NAMES, ".mgz"]


def assert_same(found, expected):
    np.testing.assert_array_equal(found.data, expected.data)
    np.testing.assert_allclose(found.grid.affine, expected.grid.affine, atol=1e-4)
    assert found.grid.unit == expected.grid.unit


@pytest.mark.parametrize("ending", VOLUMES)
@given(
    dtype=st.sampled_from(["u1", "i1", "i2", "u2", "i4", "u4", "i8", "f4"]),
    shape=st.tuples(*[st.integers(1, 6)] * 3),
    seed=st.integers(0, 99),
    order=st.sampled_from("CF"),
    shear=st.sampled_from([0, 0.3]),
)
def test_volumes_survive(tmp_path_factory, ending, dtype, shape, seed, order, shear):
    image = volume(dtype, shape, seed, shear)
    path = tmp_path_factory.mktemp("volume") / f"run0.6 é{ending}"
    io.write_image(Image(np.asarray(image.data, order=order), image.grid), path)
    found = probseg.load(path)
    assert_same(found, image)
    assert found.name == "run0.6 é"
    assert found.data.dtype == dtype or ending == ".mgz"


@pytest.mark.parametrize("ending", [*WITH_NAMES, ".seg.nrrd", ".dcm"])
def test_labels_and_their_names_survive(tmp_path, ending):
    image = probseg.load(write_series(tmp_path / "series"))
    labels = labels_on(image.grid)
    io.write_image(labels, tmp_path / f"labels{ending}")
    found = probseg.load_labels(tmp_path / f"labels{ending}")
    assert_same(found, labels)
    assert found.names == NAMES


@pytest.mark.parametrize("ending", WITH_NAMES)
@pytest.mark.parametrize("channels", [(), ("contrast",), ("contrast", "entropy")])
@pytest.mark.parametrize("grid", [Grid((5, 4, 3), affine()), Grid((5, 4), affine()), Grid.regular((5, 4))], ids=str)
def test_channels_notes_and_flat_images_survive(tmp_path, ending, channels, grid):
    data = np.random.default_rng(0).random(grid.shape + (len(channels),) * bool(channels))
    image = Image(data, grid, channels)
    io.write_image(image, tmp_path / f"a{ending}", note={"levels": 32})
    found = probseg.load(tmp_path / f"a{ending}", volume=0)
    assert_same(found, image)
    assert (found.channels, io.read_note(found)) == (channels, {"levels": 32})


@pytest.mark.parametrize("ending", [".png", ".tif", ".bmp"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels", ["", "RGB", "RGBA"])
def test_pictures_survive_or_are_refused(tmp_path, ending, dtype, channels):
    data = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(5, 4, len(channels) or 1), dtype=dtype)
    image = Image(data if channels else data[..., 0], Grid.regular((5, 4)), tuple(channels))
    if ending == ".bmp" and (dtype == "u2" or channels == "RGBA"):
        with pytest.raises(InputError, match="cannot hold"):
            io.write_image(image, tmp_path / "a.bmp")
        assert not list(tmp_path.iterdir())
    else:
        io.write_image(image, tmp_path / f"a{ending}")
        assert_same(probseg.load(tmp_path / f"a{ending}"), image)


@pytest.mark.parametrize("ending", [*WITH_NAMES, ".seg.nrrd"])
def test_simpleitk_reads_what_is_written(tmp_path, ending):
    labels = labels_on(volume().grid)
    io.write_image(labels, tmp_path / f"a{ending}")
    theirs = SimpleITK.ReadImage(tmp_path / f"a{ending}")
    assert theirs.TransformIndexToPhysicalPoint((3, 2, 1)) == pytest.approx(
        (labels.grid.affine @ (3, 2, 1, 1))[:3] * (-1, -1, 1), abs=1e-3
    )
    assert_same(probseg.load(theirs), labels)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("ending", [".nii.gz", ".hdr", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_what_simpleitk_writes_is_read(tmp_path, ending, compress):
    SimpleITK.WriteImage(io.to_simpleitk(volume()), tmp_path / f"a{ending}", compress)
    assert_same(probseg.load(tmp_path / f"a{ending}"), volume())
    assert set(io.source_files(tmp_path / f"a{ending}")) == set(tmp_path.iterdir())


@pytest.mark.parametrize("ending", [".nii.gz", ".mgz"])
def test_nibabel_reads_what_is_written(tmp_path, ending):
    io.write_image(volume("f4"), tmp_path / f"a{ending}")
    assert_same(probseg.load(nibabel.load(tmp_path / f"a{ending}")), volume("f4"))


def test_results_convert_to_nibabel_and_back():
    labels = labels_on(volume().grid)
    theirs = io.to_nibabel(labels)
    np.testing.assert_allclose(theirs.get_qform(), labels.grid.affine, atol=1e-4)
    assert_same(probseg.load_labels(theirs), labels)
    assert probseg.load_labels(theirs).names == NAMES


@pytest.mark.parametrize("ending", VOLUMES)
def test_bytes_do_not_depend_on_threads_or_memory_order(tmp_path, ending):
    image = volume("f4", (128, 96, 100))
    with probseg.threads(1):
        io.write_image(image, tmp_path / f"a{ending}")
    with probseg.threads(2):
        io.write_image(Image(np.asfortranarray(image.data), image.grid), tmp_path / f"b{ending}")
    assert (tmp_path / f"a{ending}").read_bytes() == (tmp_path / f"b{ending}").read_bytes()
    assert_same(probseg.load(tmp_path / f"a{ending}"), image)


@pytest.mark.parametrize("ending", VOLUMES)
def test_an_input_is_never_replaced(tmp_path, ending):
    path, link = tmp_path / f"a{ending}", tmp_path / f"link{ending}"
    io.write_image(volume(), path)
    link.symlink_to(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="would replace an input"):
        io.write_image(labels_on(probseg.load(link).grid), path)
    with io.protecting([path]), pytest.raises(InputError, match="would replace an input"):
        io.write_image(volume(seed=1), path)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(InputError, match=r"Cannot write.*No space"), io.atomic(tmp_path / "a.txt") as partial:
        partial.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_itksnap_labels_have_the_names_and_the_palette(tmp_path):
    io.write_image(LabelMap(np.array([[0, 1, 4]]), Grid.regular((1, 3)), {1: 'the "liver"'}), tmp_path / "a.txt")
    lines = (tmp_path / "a.txt").read_text().splitlines()
    assert lines[2:] == [
        "{} {} {} {} 1 1 1 {}".format(value, *io.label_colour(value), name)
        for value, name in ((1, "\"the 'liver'\""), (4, '"label 4"'))
    ]
