"""Fusing and scoring results that stay on disk."""

import tracemalloc

import nibabel as nib
import numpy as np
import pytest

import probseg
from probseg import Grid, Image, InputError
from probseg.cli import main
from probseg.io import write_image
from probseg.io.class_maps import read_maps
from probseg.segmentation import posteriors
from tests.cohort.examples import AFFINE, summary, write
from tests.cohort.test_saving import example

GRID, NAMES = Grid((6, 7, 8), AFFINE), {0: "background", 1: "liver", 2: "spleen"}


@pytest.fixture(autouse=True)
def several_slabs(monkeypatch):
    monkeypatch.setattr(posteriors, "SLAB_VOXELS", 6 * 7 * 3)


@pytest.fixture
def sources(tmp_path):
    for seed, folder in enumerate(("Doe", "other")):
        for case in "ab":
            probseg.save(example(GRID, NAMES, seed), tmp_path / folder, case)
    return [tmp_path / "Doe", tmp_path / "other"]


def test_a_bad_case_fails_alone_and_names_no_path(tmp_path, sources):
    damaged = tmp_path / "Doe/a_label-spleen_probseg.nii.gz"
    damaged.write_bytes(damaged.read_bytes()[:-8] + bytes(8))
    run = probseg.cohort.fuse_cases(sources, tmp_path / "out", [0.5, 1])
    (failed,) = run.failed
    assert "checksum" in failed["reason"] and "Doe" not in failed["reason"]
    assert summary(tmp_path / "out")["a"]["reason"] == failed["reason"]
    expected = probseg.fuse([example(GRID, NAMES, seed) for seed in (0, 1)], [0.5, 1])
    np.testing.assert_array_equal(probseg.load_result(tmp_path / "out", "b").probabilities, expected.probabilities)
    assert main(["fuse", *map(str, sources), "-o", str(tmp_path / "out")]) == 1


def test_other_work_in_the_output_folder_is_kept(tmp_path, sources):
    probseg.save(example(GRID, NAMES, 2), tmp_path / "out", "a")
    assert [row["id"] for row in probseg.cohort.fuse_cases(sources, tmp_path / "out").failed] == ["a"]
    assert summary(tmp_path / "out")["a"]["status"] == "ok"
    with pytest.raises(InputError, match="one of the results"):
        probseg.cohort.fuse_cases([folder / "records/a.json" for folder in sources], sources[0], overwrite=True)


def test_a_stored_result_scores_as_it_does_in_memory(sources):
    result, truth = example(GRID, NAMES), example(GRID, NAMES, 1).labels
    mask = np.indices(GRID.shape).sum(0) % 3 > 0
    stored = probseg.evaluate(sources[0] / "a_dseg.nii.gz", truth, mask=mask).rows[0]
    assert stored == probseg.evaluate(result, truth, mask=mask).rows[0] | {"id": "a"}
    whole = probseg.metrics.calibration_error(result.probabilities.channel("liver")[mask], truth.data[mask] == 1)
    assert stored["calibration_error"] == pytest.approx(whole)


@pytest.mark.parametrize("form", ["double", "big-endian", "scaled", "flipped", "nrrd"])
def test_another_methods_maps_may_be_stored_in_any_way(tmp_path, form):
    maps = example(GRID, NAMES).probabilities
    write(tmp_path / "x_label-liver_probseg.nii.gz", maps.channel("liver"))
    spleen, path = maps.channel("spleen"), tmp_path / "x_label-spleen_probseg.nii"
    if form == "flipped":
        write_image(Image(spleen[..., ::-1], GRID[:, :, ::-1]), path)
    elif form == "nrrd":
        write_image(Image(spleen, GRID), path.with_suffix(".nrrd"))
    else:
        image = nib.Nifti1Image(spleen, AFFINE, nib.Nifti1Header(endianness=">" if form == "big-endian" else "<"))
        image.set_data_dtype({"double": "f8", "scaled": "i2"}.get(form, "f4"))
        nib.save(image, path)
    stored = probseg.load_result(tmp_path)
    np.testing.assert_allclose(stored.probabilities, maps, atol=1e-4)
    np.testing.assert_array_equal(stored.labels, maps.data.argmax(-1))


def test_a_cut_map_is_refused(tmp_path):
    for name in ("liver", "spleen"):
        path = write(tmp_path / f"x_label-{name}_probseg.nii", np.zeros(GRID.shape, "f4"))
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="truncated"):
        probseg.load_result(tmp_path)


@pytest.mark.parametrize("background", ["background", "Background"])
def test_another_methods_background_and_unclassified_voxels_get_no_label(tmp_path, background):
    write(tmp_path / f"x_label-{background}_probseg.nii", np.float32([[[0, 1, 0.2]]]))
    write(tmp_path / "x_label-CSF_probseg.nii", np.float32([[[0, 0, 0.8]]]))
    labels = probseg.load_result(tmp_path).labels
    assert labels.data.ravel().tolist() == [0, 0, 1] and labels.names == {0: "background", 1: "CSF"}


@pytest.mark.parametrize("ending", [".nii.gz", ".nii"])
def test_results_may_have_more_maps_than_files_can_be_open(tmp_path, ending):
    resource = pytest.importorskip("resource")
    truth = np.arange(6 * 7 * 8).reshape(GRID.shape) % 117 + 1
    for value in range(1, 118):
        write(tmp_path / f"x_label-{value:03}_probseg{ending}", np.float32(truth == value))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        fused = probseg.fuse([tmp_path] * 3)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(fused.labels, truth)


def test_a_map_that_is_replaced_half_way_is_refused(tmp_path):
    grid = Grid((64, 64, 3), AFFINE)
    path = write(tmp_path / "map.nii", np.ones(grid.shape, "f4"))
    slabs = read_maps({"liver": path}, ["liver"], grid)
    next(slabs)
    write(path, np.ones(grid.shape, "f8"))
    with pytest.raises(InputError, match="changed while"):
        list(slabs)


def test_turned_maps_are_not_all_held_as_they_were_read(tmp_path):
    grid = Grid((64, 64, 64), AFFINE)
    empty = Image(np.zeros(grid.shape, "f4"), grid[::-1, :, :])
    write_image(empty, path := tmp_path / "map.nii")
    files = dict.fromkeys("abcdefgh", path)
    tracemalloc.start()
    try:
        next(read_maps(files, list(files), grid))
        assert tracemalloc.get_traced_memory()[1] < 4 * empty.data.nbytes
    finally:
        tracemalloc.stop()


def test_maps_too_large_for_the_machine_are_a_lack_of_memory():
    with pytest.raises(MemoryError):
        posteriors.sparse_zeros((2**20,) * 3)
