from dataclasses import replace

import numpy as np
import pytest

import probseg
from probseg import brain, io
from probseg.brain.network import Network, fit_network
from probseg.cli import main
from probseg.phantoms import brain_phantom
from probseg.space import Grid, Image, LabelMap
from tests.atlas.shapes import random_affine, world


def case(seed):
    """A lab that numbers tissues as FAST does, counts only ventricles as CSF, and leaves the brain stem's end out."""
    image, truth = brain_phantom(seed, spacing=3.0)
    points = world(image.grid)
    labels = np.array([0, 2, 3, 1], np.uint8)[truth.data]
    labels[(labels == 1) & (np.linalg.norm((points - [0, -12, 14]) / [36, 48, 18], axis=-1) > 1)] = 2
    labels[points[..., 2] < -50] = 0
    grid = Grid(labels.shape, random_affine(seed) @ image.grid.affine)
    mask = LabelMap((truth.data > 0).astype(np.uint8), grid)
    return io.Case(f"patient{seed}", Image(image.data, grid), LabelMap(labels, grid), mask)


NAMES = {1: "csf", 2: "Grey matter", 3: "white_matter"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("lab"), []
    for each in map(case, (0, 1)):
        rows.append({"id": each.id} | {part: f"{each.id}_{part}.nii" for part in ("image", "labels", "mask")})
        for part in ("image", "labels", "mask"):
            io.write_image(getattr(each, part), root / rows[-1][part])
    io.write_table(rows, root / "cases.csv")
    io.write_table([{"index": value, "name": name} for value, name in NAMES.items()], root / "labels.tsv")
    assert not main(["brain", "atlas", str(root / "cases.csv"), "-o", str(root / "atlas")])
    for scan in root.glob("*.nii"):
        scan.unlink()
    return root / "atlas"


def test_a_new_scan_follows_the_labs_protocol(folder):
    new = case(2)
    wanted = np.array([0, 3, 1, 2])[new.labels.data]
    followed, plain = (brain.segment(new.image, new.mask, atlas=atlas) for atlas in (folder, None))

    def dice(result, value):
        found, truth = result.labels.data == value, wanted == value
        return 2 * (found & truth).sum() / (found.sum() + truth.sum())

    assert min(dice(followed, value) for value in (1, 2, 3)) > 0.85
    assert dice(plain, 3) < 0.6
    assert np.mean(followed.labels.data[(new.mask.data > 0) & (wanted == 0)] == 0) > 0.8
    assert followed.provenance["model"] == brain.load_atlas(folder).digest
    assert "in_training" not in [flag.code for flag in followed.flags]


def test_a_training_scan_is_recognised_though_its_name_is_not_kept(folder, tmp_path):
    old = case(0)
    assert "in_training" in [flag.code for flag in brain.segment(old.image, old.mask, atlas=folder).flags]
    assert "patient" not in str(io.read_model(folder / "atlas.zip", "brain atlas", 1).meta)
    brain.load_atlas(folder).save(tmp_path)
    assert (tmp_path / "atlas.zip").read_bytes() == (folder / "atlas.zip").read_bytes()


def test_labels_that_would_teach_nonsense_are_refused():
    first, second = case(0), case(1)
    with pytest.raises(probseg.InputError, match=r"Case patient0: .*GM looks like CSF"):
        brain.build_atlas([first, second])
    strange = replace(first, labels=replace(first.labels, data=first.labels.data * 5))
    with pytest.raises(probseg.InputError, match="hold 5, 10, 15"):
        brain.build_atlas([strange, second], NAMES)
    with pytest.raises(probseg.InputError, match="needs GM, WM and CSF"):
        brain.build_atlas([first, second], {1: "liver"})
    with pytest.raises(probseg.InputError, match="at least two"):
        brain.build_atlas([first], NAMES)


def test_a_missing_or_foreign_atlas_is_refused(tmp_path):
    with pytest.raises(probseg.InputError, match="no atlas at"):
        brain.load_atlas(tmp_path)
    io.write_model(tmp_path / "atlas.zip", "brain atlas", 1, {}, {})
    with pytest.raises(probseg.InputError, match="incomplete"):
        brain.load_atlas(tmp_path)


def test_the_network_is_its_formula_and_takes_features_in_any_unit():
    rng = np.random.default_rng(0)
    first, second, features = rng.normal(size=(3, 4)), rng.normal(size=(5, 3)), rng.normal(size=(2, 3000))
    scores = np.exp(np.maximum(features.T @ first[:2] + first[2], 0) @ second[:4] + second[4])
    np.testing.assert_allclose(Network((first, second)).probabilities(features), scores.T / scores.sum(1))
    classes, raw = (features > 0).sum(0), features * [[1000], [0.1]] + 50
    assert np.mean(fit_network(raw, classes, 0).probabilities(raw).argmax(0) == classes) > 0.97
