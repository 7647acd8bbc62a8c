from dataclasses import replace

import pytest

import probseg
from probseg import InputError, ProbsegWarning
from probseg.segmentation import Flag
from tests.cohort.examples import DISTANCE, ball, cohort, seeds, truth, write


@pytest.fixture
def results(tmp_path):
    images, marks = cohort(tmp_path)
    probseg.run("walk", images, tmp_path / "out", seeds=marks)
    for case, radius in zip("abc", (4, 4, 5), strict=True):
        truth(tmp_path / f"truth/{case}_labels.nii.gz", radius)
    return tmp_path / "out"


def inner_dice(scores):
    return {row["id"]: row["dice"] for row in scores.rows if row["class"] == scores.rows[0]["class"]}


def test_folders_tables_and_files_pair_by_case(tmp_path, results):
    small, large = (DISTANCE < 4).sum(), (DISTANCE < 5).sum()
    expected = {"a": 1, "b": 1, "c": pytest.approx(2 * small / (small + large))}
    table = tmp_path / "cases.csv"
    table.write_text("id,image,labels\n" + "".join(f"{c},in/{c}.nii.gz,truth/{c}_labels.nii.gz\n" for c in "abc"))
    scores = probseg.evaluate(results, tmp_path / "truth")
    assert inner_dice(scores) == inner_dice(probseg.evaluate(results, table)) == expected
    assert all(row["low"] <= row["mean"] <= row["high"] and row["cases"] == 3 for row in scores.summary)
    assert scores.rows[0]["calibration_error"] < scores.rows[-2]["calibration_error"]
    for result in (results, results / "c_dseg.nii.gz"):
        assert inner_dice(probseg.evaluate(result, tmp_path / "truth/c_labels.nii.gz")) == {"c": expected["c"]}


def test_missing_and_unreadable_cases_are_named(tmp_path, results):
    truth(tmp_path / "truth/d.nii.gz")
    (tmp_path / "truth/a_labels.nii.gz").write_bytes(b"nonsense")
    with pytest.warns(ProbsegWarning, match="1 truths have no result"):
        scores = probseg.evaluate(results, tmp_path / "truth")
    assert (list(scores.failures), list(inner_dice(scores))) == (["a"], ["b", "c"])
    with pytest.raises(InputError, match="3 results but one truth"):
        probseg.evaluate(results, tmp_path / "seeds.nii.gz")


def test_a_training_case_is_pointed_out(tmp_path, results):
    probseg.save(replace(probseg.load_result(results, "a"), flags=(Flag("in_training", ""),)), results, "a")
    with pytest.warns(ProbsegWarning, match="training set"):
        scores = probseg.evaluate(results, tmp_path / "truth")
    assert {row["id"] for row in scores.rows if row["in_training"]} == {"a"}


def test_conventions_and_unlabelled_voxels(tmp_path):
    tissue = (1 + (DISTANCE < 7) + 1 * (DISTANCE < 4)).astype("u1")
    fast, bids = write(tmp_path / "fast.nii", tissue), (tissue + 1) % 3 + 1
    bids[:8] = 9
    options = {"result_convention": "fast", "names": ["1=gm", "2=wm", "3=csf"]}
    scores = probseg.evaluate(fast, write(tmp_path / "bids.nii", bids), unlabelled=9, **options)
    assert {row["class"]: row["dice"] for row in scores.rows} == {"CSF": 1, "GM": 1, "WM": 1}


def test_the_truth_in_a_folder_is_its_labels_and_never_its_image(tmp_path):
    folder = ball(tmp_path / "study/x/image.nii.gz").parent
    probseg.run("walk", folder / "image.nii.gz", tmp_path / "out", seeds=seeds(tmp_path / "seeds.nii.gz"))
    truth(folder / "labels.nii.gz")
    write(folder / "mask.nii.gz", (DISTANCE < 7).astype("u1"))
    assert inner_dice(probseg.evaluate(tmp_path / "out", folder)) == {"image": 1}
    ball(tmp_path / "other.nii.gz", seed=1)
    table = tmp_path / "cases.csv"
    table.write_text("id,image,labels\nw,other.nii.gz,seeds.nii.gz\nx,study/x/image.nii.gz,study/x/labels.nii.gz\n")
    with pytest.warns(ProbsegWarning, match="no result"):
        assert inner_dice(probseg.evaluate(tmp_path / "out", table)) == {"x": 1}


def test_each_case_has_its_own_mask_and_an_id_keeps_its_ending(tmp_path):
    images, marks = cohort(tmp_path, ("a", "b_seg"))
    probseg.run("walk", images, tmp_path / "out", seeds=marks)
    for case, radius in (("a", 4), ("b_seg", 9)):
        truth(tmp_path / f"truth/{case}.nii.gz", 5)
        write(tmp_path / f"masks/{case}_mask.nii.gz", (radius > DISTANCE).astype("u1"))
    scores = inner_dice(probseg.evaluate(tmp_path / "out", tmp_path / "truth", mask=tmp_path / "masks"))
    assert scores["a"] == 1 and scores["b_seg"] < 0.8


def test_another_numbering_is_pointed_out(tmp_path):
    tissue = (1 + (DISTANCE < 7) + 1 * (DISTANCE < 4)).astype("u1")
    with pytest.warns(ProbsegWarning, match="--truth-convention"):
        probseg.evaluate(write(tmp_path / "fast.nii", tissue), write(tmp_path / "bids.nii", (tissue + 1) % 3 + 1))


def test_a_failure_names_no_path(tmp_path, results):
    truth(tmp_path / "Doe.nii.gz").write_bytes(b"nonsense")
    table = tmp_path / "cases.csv"
    table.write_text("id,image,labels\n" + "".join(f"{c},in/{c}.nii.gz,Doe.nii.gz\n" for c in "abc"))
    assert probseg.evaluate(results, table).failures["a"].startswith("<truth>")
