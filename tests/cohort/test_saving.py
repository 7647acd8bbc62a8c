from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import probseg
from probseg import Grid, Image, InputError, LabelMap, Segmentation
from probseg.segmentation import Convergence, Flag, Histogram
from tests.cohort.examples import AFFINE, write


def example(grid, names, seed=0, **more):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(len(names)), grid.shape).astype("f4")
    labels = LabelMap(np.array(list(names), "u1")[probabilities.argmax(-1)], grid, names)
    image = Image(rng.uniform(size=grid.shape).astype("f4"), grid)
    return Segmentation(labels, Image(probabilities, grid, tuple(names.values())), image, **more)


def test_a_stored_result_opens_whole(tmp_path):
    grid, names = Grid((6, 7, 8), AFFINE), {0: "background", 3: "left kidney", 7: "Left/Kidney"}
    other = example(grid, names, 1)
    result = example(
        grid,
        names,
        fractions=other.probabilities,
        prior=other.probabilities,
        maps={"bias": other.image, "seeds": other.labels},
        measurements={"count": 3},
        tables={"lesions": [{"volume_ml": 1.5}]},
        confidence=0.5,
        histogram=Histogram("intensity", [0, 1], [1, 2], {"left kidney": [1, 1]}),
        convergence=Convergence(False, (3.0, 2.0), "energy"),
        flags=(Flag("odd", "It is odd."),),
        provenance={"method": "walk", "options": {"sigma": 2}},
    )
    probseg.save(result, tmp_path, "run0.6_x é")
    for source in (tmp_path, tmp_path / "run0.6_x é_dseg.nii.gz"):
        stored = probseg.load_result(source)
        for part in ("labels", "probabilities", "fractions", "prior"):
            np.testing.assert_array_equal(getattr(stored, part), getattr(result, part))
        for part in ("measurements", "tables", "confidence", "histogram", "convergence", "flags", "provenance"):
            assert getattr(stored, part) == getattr(result, part)
        np.testing.assert_array_equal(stored.maps["bias"], other.image)
        assert stored.maps["seeds"].names == stored.labels.names == names
        assert stored.probabilities.channels == stored.prior.channels == tuple(names.values())
        np.testing.assert_allclose(stored.grid.affine, AFFINE)
    np.testing.assert_array_equal(
        probseg.load(tmp_path / "run0.6_x é_label-left_kidney_probseg.nii.gz"), other.probabilities.data[..., 1]
    )


@pytest.mark.parametrize(
    ("names", "values", "error"), [({0: "background", 1: "lesion"}, {0, 255}, 2e-3), ({3: "3", 7: "7"}, {3, 7}, 1e-5)]
)
def test_photographs_are_stored_as_png(tmp_path, names, values, error):
    result = example(Grid.regular((20, 30)), names)
    probseg.save(result, tmp_path, "p")
    with PIL.Image.open(tmp_path / "masks/p_segmentation.png") as mask:
        assert (mask.mode, mask.size, set(np.unique(mask))) == ("L", (30, 20), values)
    assert len(list((tmp_path / "masks").iterdir())) == 1
    stored = probseg.load_result(tmp_path)
    np.testing.assert_array_equal(stored.labels, result.labels)
    np.testing.assert_allclose(stored.probabilities, result.probabilities, atol=error)


def test_saving_another_image_under_one_name_is_refused(tmp_path):
    first, second = (example(Grid((4, 5, 6), AFFINE), {1: "a", 2: "b"}, seed) for seed in (0, 1))
    probseg.save(first, tmp_path)
    probseg.save(first, tmp_path)
    with pytest.raises(InputError, match="another image"):
        probseg.save(second, tmp_path)
    with pytest.raises(InputError, match="slash"):
        probseg.save(second, tmp_path, "../elsewhere")


def test_another_methods_maps_are_read_by_name(tmp_path):
    liver = np.linspace(0, 1, 24, dtype="f4").reshape(2, 3, 4)
    write(tmp_path / "x_label-liver_probseg.nii.gz", liver)
    result = probseg.load_result(tmp_path)
    np.testing.assert_allclose(result.probabilities.channel("background"), 1 - liver)
    np.testing.assert_array_equal(result.labels, liver > 0.5)
    write(tmp_path / "x_label-liver_probseg.nii.gz", 255 * liver)
    with pytest.raises(InputError, match="not probabilities"):
        probseg.load_result(tmp_path)


def test_a_record_cannot_point_outside_its_folder(tmp_path):
    result = example(Grid((4, 5, 6), AFFINE), {1: "a", 2: "b"})
    probseg.save(result, tmp_path / "out")
    (tmp_path / "precious").write_text("kept")
    record = tmp_path / "out/records/case.json"
    record.write_text(record.read_text().replace('"case_dseg.tsv"', '"../precious"'))
    with pytest.raises(InputError, match="outside its folder"):
        probseg.save(result, tmp_path / "out")
    assert (tmp_path / "precious").exists()


def test_a_photograph_with_a_scale_is_still_a_png_and_keeps_its_scale(tmp_path):
    grid, names = Grid.regular((20, 30), 0.05), {0: "background", 1: "lesion"}
    marks = example(grid, {1: "lesion", 2: "skin"}).labels
    result = example(grid, names, maps={"seeds": marks}, provenance={"method": "skin segment"})
    probseg.save(result, tmp_path, "p")
    stored = probseg.load_result(tmp_path / "masks/p_segmentation.png")
    assert stored.volumes == result.volumes and stored.volume_unit == "mm2"
    assert stored.maps["seeds"].grid.spacing.tolist() == stored.probabilities.grid.spacing.tolist() == [0.05, 0.05]


def test_results_in_format_1_still_open():
    """The folder was written by release 0.1.0, and must never be rewritten."""
    folder = Path(__file__).with_name("format1")
    scan, photograph = (probseg.load_result(folder, case) for case in ("scan", "photograph"))
    assert scan.labels.names == {1: "GM", 2: "WM"} and scan.labels.data.ravel().tolist() == [1, 1, 2, 2]
    assert scan.probabilities.channel("GM").ravel().tolist() == [1, 0.75, 0.25, 0]
    assert scan.volumes == pytest.approx({"GM": 0.018, "WM": 0.03})
    assert (scan.prior, scan.flags, scan.convergence.trace) == ({"GM": 0.4, "WM": 0.6}, (Flag("odd", "Odd."),), (2, 1))
    np.testing.assert_allclose(scan.grid.affine, AFFINE)
    assert photograph.labels.data.tolist() == [[1, 1], [0, 0]]
    np.testing.assert_allclose(photograph.probabilities.channel("lesion"), [[1, 0.75], [0.25, 0]], atol=2e-3)
