"""Pictures that one library or another reads wrongly."""

import numpy as np
import PIL.Image
import pytest
import SimpleITK
import tifffile

import probseg
from probseg import InputError

VALUES = np.random.default_rng(0).integers(-(2**31), 2**31, (6, 9, 3))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", ">u2", "<i2", ">i2", "<u4", ">i4", ">f4"])
def test_a_turned_grey_tiff_keeps_its_values(tmp_path, dtype, compression):
    data = VALUES[..., 0].astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", data, compression=compression, extratags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(probseg.load(tmp_path / "a.tif").data, np.rot90(data, -1))


def test_deep_colour_in_planes_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VALUES.T.astype("u2"), photometric="rgb", planarconfig="separate")
    with pytest.raises(InputError, match="separate planes"):
        probseg.load(tmp_path / "a.tif")


@pytest.mark.parametrize("dtype", [bool, "u1"])
def test_a_mask_whose_zero_is_shown_white_is_not_inverted(tmp_path, dtype):
    mask = VALUES[..., 0] > 0
    tifffile.imwrite(tmp_path / "a.tif", mask.astype(dtype), photometric="miniswhite")
    np.testing.assert_array_equal(probseg.load_labels(tmp_path / "a.tif").data != 0, mask)


def test_a_print_resolution_does_not_turn_a_simpleitk_photograph_or_its_mask(tmp_path):
    data = VALUES[:, :6].astype("u1")
    for name, values in ("photo.png", data), ("mask.png", data[..., 0]):
        PIL.Image.fromarray(values).save(tmp_path / name)
    photo, mask = (SimpleITK.ReadImage(tmp_path / name) for name in ("photo.png", "mask.png"))
    for each in photo, mask:
        each.SetSpacing([25.4 / 300] * 2)
    found = probseg.load(photo)
    np.testing.assert_array_equal(found.data, data)
    np.testing.assert_array_equal(probseg.load_labels(mask, found).data, data[..., 0])
