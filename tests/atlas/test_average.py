import weakref

import numpy as np
import pytest

import probseg
from probseg import io
from probseg.atlas import Atlas, Search, build_atlas
from probseg.space import Image, LabelMap
from tests.atlas.shapes import apply, body, centred, drawn, random_affine, ripple, world

GRID = centred((30, 30, 30), 4.0)
REFERENCE = drawn(GRID)
NAMES = {3: "left", 7: "right"}
SEARCH = Search((8.0,), (4.0,))


def labelled(points):
    return np.where(body(points) > 0.6, np.where(points[..., 0] < 0, 3, 7), 0)


def case(number):
    points = apply(random_affine(number), world(GRID))
    points += ripple(points, number) / 2
    return Image(body(points), GRID), LabelMap(labelled(points), GRID)


def test_classes_are_averaged_by_name_in_the_reference_holding_one_case_at_a_time(tmp_path):
    alive = weakref.WeakSet()

    def load(number):
        assert len(alive) <= 1
        image, labels = case(number)
        alive.add(image)
        return image, labels

    atlas = build_atlas(load, [np.eye(4)] * 4, NAMES, REFERENCE, SEARCH)
    for value, name in NAMES.items():
        found, truth = atlas.probabilities.channel(name) > 0.5, labelled(world(GRID)) == value
        assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.88
    assert atlas.probabilities.data.sum(-1).max() < 1.001

    io.write_model(tmp_path / "atlas.zip", "test", 1, *atlas.stored())
    model = io.read_model(tmp_path / "atlas.zip", "test", 1)
    again = Atlas.restore(model.meta, model.arrays)
    np.testing.assert_array_equal(again.template.data, atlas.template.data)
    np.testing.assert_array_equal(again.probabilities.channel("right"), atlas.probabilities.channel("right"))
    np.testing.assert_array_equal(again.probabilities.grid.affine, GRID.affine)
    with pytest.raises(probseg.InputError, match="incomplete"):
        Atlas.restore(model.meta, {})


def test_unlabelled_voxels_are_not_background():
    full = labelled(world(GRID))
    cases = [(REFERENCE, LabelMap(labels, GRID)) for labels in (full, np.full_like(full, 9))]
    peaks = [
        build_atlas(cases.__getitem__, [np.eye(4)] * 2, NAMES, REFERENCE, SEARCH, rounds=1, unlabelled=value)
        for value in (9, None)
    ]
    assert [atlas.probabilities.data.max() for atlas in peaks] == pytest.approx([1, 0.5], abs=0.01)
