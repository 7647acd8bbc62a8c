import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from probseg import Grid, Image, InputError, LabelMap
from probseg.space import align, bounding_box, canonical

AFFINE = nib.affines.from_matvec(Rotation.from_euler("xz", [12, 20], True).as_matrix() * [0.7, 1, 3], [-40, 9, 100])
GRID = Grid((9, 10, 11), AFFINE)
LABELS = np.pad(np.random.default_rng(0).integers(1, 5, (5, 6, 7), "u1"), 2)


def moved(millimetres):
    return LabelMap(LABELS, Grid(GRID.shape, nib.affines.from_matvec(np.eye(3), millimetres) @ AFFINE))


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3), st.integers(0, 2))
def test_axis_order_flips_and_crops_are_undone_exactly(order, flips, crop):
    stored = nib.Nifti1Image(LABELS, AFFINE).slicer[crop:, : 10 - crop].as_reoriented(np.column_stack([order, flips]))
    labels = LabelMap(np.asarray(stored.dataobj), Grid(stored.shape, stored.affine))
    np.testing.assert_array_equal(align(labels, GRID).data, LABELS)
    assert nib.aff2axcodes(canonical(labels).grid.affine) == ("R", "A", "S")
    np.testing.assert_array_equal(align(canonical(labels), labels.grid).data, labels.data)


def test_rounding_is_accepted():
    assert align(moved([1e-5, 0, 0]), GRID).grid is GRID


@pytest.mark.parametrize(("offset", "named"), [([50, 0, 0], "50 mm"), ([0.3, 0, 0], "0.3 mm"), (AFFINE[:3, 2], "3 mm")])
def test_an_offset_is_refused_in_millimetres(offset, named):
    with pytest.raises(InputError, match=named):
        align(moved(offset), GRID)


def test_nothing_is_lost_or_invented_silently():
    part = np.s_[3:, :, :]
    with pytest.raises(InputError, match="outside the image"):
        align(LabelMap(LABELS, GRID), GRID[part])
    with pytest.raises(InputError, match="only part"):
        align(Image(LABELS[part], GRID[part]), GRID)
    with pytest.raises(InputError, match="another spacing"):
        align(LabelMap(LABELS[::2], GRID[::2, :, :]), GRID)


def test_bounding_box_grows_within_the_array():
    assert bounding_box(LABELS > 0, np.array([0, 1, 5])) == np.s_[2:7, 1:9, 0:11]
