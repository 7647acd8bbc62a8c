import numpy as np
import pytest

from probseg.io.renumbering import renumbered, used_values


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda each: each.T[::-1, ::2]])
@pytest.mark.parametrize("others", [None, 0])
def test_runs_give_what_each_voxel_would(layout, others):
    labels = layout(np.random.default_rng(0).choice([0, 1, 2, -4, 2**40], (6, 5, 4), p=[0.6, 0.1, 0.1, 0.1, 0.1]))
    moves = {1: 2, 2: 1, -4: 300, 9: 5}
    expected = np.vectorize(lambda value: moves.get(value, value if others is None else others))(labels)
    np.testing.assert_array_equal(renumbered(labels, moves, others), expected)
    assert used_values(labels) == [-4, 1, 2, 2**40]
