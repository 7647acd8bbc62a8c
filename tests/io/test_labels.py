"""Masks, photographs and arrays, as people make them."""

import cv2
import nibabel
import numpy as np
import PIL.Image
import pytest
from PIL import ImageOps

import probseg
from probseg import Grid, InputError, LabelMap, io
from tests.io.samples import labels_on, volume

DISC = np.hypot(*np.indices((40, 50)) - 20) < 12
PHOTO = probseg.load(np.zeros((40, 50, 3), "u1"), channel_axis=-1)


def picture(mode):
    if mode == "layer":
        return PIL.Image.fromarray(np.dstack([0 * DISC] * 3 + [255 * DISC]).astype("u1"))
    if mode == "red":
        return PIL.Image.fromarray((DISC[..., None] * (255, 0, 0)).astype("u1"))
    return PIL.Image.fromarray(DISC.astype("u1") * 255).convert(mode)


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "layer", "red"])
def test_a_mask_is_read_in_any_mode(tmp_path, mode):
    picture(mode).save(tmp_path / "a.png")
    for source in tmp_path / "a.png", picture(mode):
        np.testing.assert_array_equal(io.load_mask(source, PHOTO), DISC)


def test_a_jpeg_mask_loses_its_ringing_but_jpeg_labels_are_refused(tmp_path):
    picture("RGB").save(tmp_path / "a.jpg", quality=70)
    np.testing.assert_array_equal(io.load_mask(tmp_path / "a.jpg", PHOTO), DISC)
    PIL.Image.fromarray(DISC.astype("u1") * 2).save(tmp_path / "b.jpg")
    with pytest.raises(InputError, match="save it as PNG"):
        io.load_mask(tmp_path / "b.jpg", PHOTO)


def test_a_palette_gives_labels_by_index_and_images_by_colour(tmp_path):
    indexed = PIL.Image.fromarray(DISC.astype("u1") * 2).convert("P")
    indexed.putpalette([0, 0, 0, 1, 1, 1, 200, 10, 30])
    indexed.save(tmp_path / "a.png")
    assert probseg.load_labels(tmp_path / "a.png").data[20, 20] == 2
    assert probseg.load(tmp_path / "a.png").data[20, 20].tolist() == [200, 10, 30]


def test_black_on_white_under_a_palette_is_not_inverted_by_its_indices(tmp_path):
    indexed = PIL.Image.fromarray((~DISC).astype("u1")).convert("P")
    indexed.putpalette([255, 255, 255, 0, 0, 0])
    indexed.save(tmp_path / "a.png")
    np.testing.assert_array_equal(io.load_mask(tmp_path / "a.png", PHOTO), DISC)


def test_a_photograph_is_not_labels():
    with pytest.raises(InputError, match="picture rather than labels"):
        probseg.load_labels(np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype="u1"), PHOTO)


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize("kind", ["png", "tif", "deep png", "deep tif"])
def test_pictures_are_turned_upright(tmp_path, kind, turn):
    data = np.arange(60, dtype="u1").reshape(4, 5, 3)
    stored, path = PIL.Image.fromarray(data), tmp_path / f"a.{kind[-3:]}"
    exif = stored.getexif()
    exif[274] = turn
    if kind == "deep png":
        note = np.frombuffer(exif.tobytes()[6:], "u1")
        cv2.imwriteWithMetadata(str(path), data[..., ::-1].astype("u2"), [cv2.IMAGE_METADATA_EXIF], [note])
    elif kind == "deep tif":
        pytest.importorskip("tifffile").imwrite(path, data.astype("u2"), extratags=[(274, "H", 1, turn)])
    else:
        stored.save(path, exif=exif)
    np.testing.assert_array_equal(probseg.load(path).data, ImageOps.exif_transpose(stored))


@pytest.mark.parametrize("progressive", [False, True])
def test_a_grey_jpeg_is_not_taken_for_a_cut_one(tmp_path, progressive):
    PIL.Image.new("RGB", (50, 40), (128,) * 3).save(tmp_path / "a.jpg", progressive=progressive)
    assert (probseg.load(tmp_path / "a.jpg").data == 128).all()


def test_a_page_can_be_chosen(tmp_path):
    picture("L").save(tmp_path / "a.tif", save_all=True, append_images=[picture("red")])
    assert probseg.load(tmp_path / "a.tif", volume=1).data[20, 20].tolist() == [255, 0, 0]


def test_a_colour_array_is_never_taken_for_a_volume():
    array = np.zeros((6, 5, 3))
    with pytest.raises(InputError, match="channel_axis"):
        probseg.load(array)
    assert probseg.load(array, spacing=(1, 1, 2)).grid.shape == (6, 5, 3)
    assert probseg.load(array, spacing=(0.1, 0.1)).channels == ("R", "G", "B")
    assert probseg.load(array.T, channel_axis=0).grid.shape == (5, 6)


@pytest.mark.parametrize("source", [None, {}, [[1], [1, 2]], np.zeros(3), np.zeros((2, 2), complex), "absent.nii"])
def test_what_is_no_image_is_refused(source):
    with pytest.raises(InputError):
        probseg.load(source)


def test_a_spacing_scales_a_photograph_but_never_overrides_a_scan():
    assert probseg.load(PHOTO, spacing=0.1).grid.voxel_size == pytest.approx(0.01)
    with pytest.raises(InputError, match="contradicts"):
        probseg.load(volume(), spacing=1)


def test_nearly_whole_numbers_are_labels_and_fractions_are_not():
    assert probseg.load_labels(np.array([[0, 2.99998]])).data.tolist() == [[0, 3]]
    for value in 0.5, np.nan, np.inf:
        with pytest.raises(InputError, match="whole numbers"):
            probseg.load_labels(np.array([[0, value]]))


def test_a_flipped_and_cropped_mask_is_aligned_and_a_shifted_one_refused(tmp_path):
    image = volume()
    data = np.zeros(image.grid.shape, "u1")
    data[2:5, 1:7, 3:6] = labels_on(image.grid, {1: "a", 2: "b"}).data[2:5, 1:7, 3:6]
    stored = nibabel.Nifti1Image(data, image.grid.affine).slicer[2:6, 1:, 3:].as_reoriented([[2, -1], [0, 1], [1, -1]])
    stored.to_filename(tmp_path / "a.nii")
    np.testing.assert_array_equal(probseg.load_labels(tmp_path / "a.nii", image).data, data)
    moved = image.grid.affine + np.outer((30, 40, 0, 0), (0, 0, 0, 1))
    with pytest.raises(InputError, match="50 mm"):
        io.load_mask(LabelMap(data, Grid(data.shape, moved)), image)
    with pytest.raises(InputError, match="empty"):
        io.load_mask(0 * data, image)


def test_stored_names_decide_the_values():
    stored = LabelMap(np.array([[0, 1, 2, 3]]), Grid.regular((1, 4)), {1: "Spleen", 2: "bone", 3: "liver"})
    found = probseg.load_labels(stored, names={1: "liver", 2: "spleen"})
    assert [found.names.get(value) for value in found.data[0]] == [None, "spleen", "bone", "liver"]


@pytest.mark.parametrize(
    ("name", "case", "listed"),
    [
        ("run0.6_x.NII.GZ", "run0.6_x", True),
        ("a.seg.nrrd", "a", True),
        ("1.2.3", "1.2.3", False),
        ("._a.png", "._a", False),
        ("a.img", "a", False),
    ],
)
def test_only_known_extensions_count(name, case, listed):
    assert (io.case_name(name), io.is_image(name)) == (case, listed)


def test_black_strokes_on_a_clear_layer_are_not_dropped(tmp_path):
    layer = np.zeros((20, 20, 4), "u1")
    layer[2], layer[10] = (0, 0, 0, 255), (255, 0, 0, 255)
    PIL.Image.fromarray(layer).save(tmp_path / "strokes.png")
    with pytest.raises(InputError, match="repaint the black"):
        probseg.load_labels(tmp_path / "strokes.png")


def test_a_masked_array_does_not_lose_its_mask_silently():
    with pytest.raises(InputError, match="masked"):
        probseg.load(np.ma.masked_array(np.ones(DISC.shape), DISC))
