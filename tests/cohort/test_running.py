import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import probseg
from probseg import InputError
from probseg.cohort import running
from tests.cohort.examples import ball, cohort, seeds, stamps, summary, truth


@pytest.fixture
def walk(tmp_path):
    images, marks = cohort(tmp_path)
    return lambda source=images, **more: probseg.run("walk", source, tmp_path / "out", **{"seeds": marks, **more})


def test_a_bad_case_fails_alone_and_is_redone_once_mended(tmp_path, walk):
    cut = tmp_path / "in/b.nii.gz"
    cut.write_bytes(cut.read_bytes()[:2000])
    assert [row["id"] for row in walk().failed] == ["b"]
    rows = summary(tmp_path / "out")
    assert [row["status"] for row in rows.values()] == ["ok", "failed", "ok"]
    assert "truncated" in rows["b"]["reason"] and str(tmp_path) not in rows["b"]["reason"]
    assert not list((tmp_path / "out").glob("b_*"))
    ball(cut)
    again = walk()
    assert (again.kept, again.failed, summary(tmp_path / "out")["b"]["status"]) == (2, [], "ok")


def test_only_what_changed_is_redone(tmp_path, walk, monkeypatch):
    walk()
    before = stamps(tmp_path / "out")
    assert walk().kept == walk(tolerance=1e-3).kept == 3
    ball(tmp_path / "in/a.nii.gz", radius=5)
    (tmp_path / "out/b_dseg.nii.gz").unlink()
    assert walk().kept == 1
    assert [name for name, time in stamps(tmp_path / "out").items() if time == before[name]] == ["c_dseg.nii.gz"]
    assert walk(tolerance=1e-4).kept == 0
    assert walk(tolerance=1e-4, overwrite=True).kept == 0
    monkeypatch.setattr(running, "__version__", "9.9")
    assert "A worker has probseg" in walk(tolerance=1e-4).failed[0]["reason"]


def test_a_failure_keeps_the_earlier_result_but_says_so(tmp_path, walk):
    walk()
    good = (tmp_path / "in/a.nii.gz").read_bytes()
    (tmp_path / "in/a.nii.gz").write_bytes(b"nonsense")
    assert walk().rows[0]["status"] == "failed"
    assert (tmp_path / "out/a_dseg.nii.gz").exists()
    (tmp_path / "in/a.nii.gz").write_bytes(good)
    assert (walk().kept, summary(tmp_path / "out")["a"]["status"]) == (3, "ok")


@pytest.mark.parametrize("moves", [0, 1, 3])
def test_an_interruption_while_files_move_in_leaves_nothing_that_looks_finished(tmp_path, walk, monkeypatch, moves):
    out, move, left = tmp_path / "out", Path.replace, iter(range(moves))

    def interrupted(source, target):
        if Path(target).parent == out and next(left, None) is None:
            raise KeyboardInterrupt
        return move(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        walk()
    assert not stamps(out)
    with pytest.raises(InputError, match="no finished result"):
        probseg.load_result(out)
    assert not walk().failed


def test_another_image_of_the_same_name_never_replaces_a_result(tmp_path, walk):
    walk(ball(tmp_path / "first/t1.nii.gz"))
    other = ball(tmp_path / "second/t1.nii.gz", seed=5)
    with pytest.raises(InputError, match="another image"):
        walk(other)
    assert walk(shutil.copy(tmp_path / "first/t1.nii.gz", tmp_path / "t1.nii.gz")).kept == 1
    assert walk(other, overwrite=True).kept == 0


def test_files_that_are_not_ours_and_inputs_are_never_replaced(tmp_path, walk):
    theirs = seeds(tmp_path / "out/a_dseg.nii.gz")
    content = theirs.read_bytes()
    assert "exists" in walk().rows[0]["reason"]
    assert "input" in walk(seeds=theirs, overwrite=True).rows[0]["reason"]
    assert theirs.read_bytes() == content


def test_edited_results_survive_every_later_run(tmp_path, walk):
    out = tmp_path / "out"
    walk()
    stored = probseg.load_result(out, "a")
    probseg.save(replace(stored, provenance={**stored.provenance, "edited": True}), out, "a")
    truth(out / "b_dseg.nii.gz", radius=6)  # saved over from another program
    before = stamps(out)
    assert walk(tolerance=1e-4, overwrite=True).kept == 2
    assert [stamps(out)[f"{case}_dseg.nii.gz"] == before[f"{case}_dseg.nii.gz"] for case in "abc"] == [
        True,
        True,
        False,
    ]
    assert summary(out)["a"]["edited"] == "True"


def test_results_beside_their_images_are_not_taken_for_cases(tmp_path):
    images, marks = cohort(tmp_path)
    probseg.run("walk", images, images, seeds=marks)
    assert [row["id"] for row in probseg.run("walk", images, images, seeds=marks).rows] == ["a", "b", "c"]


def test_the_parts_of_a_job_array_share_one_summary(tmp_path, walk):
    assert [len(walk(part=(number, 2)).rows) for number in (1, 2)] == [2, 1]
    assert list(summary(tmp_path / "out")) == ["a", "b", "c"]
    assert "3 images" in (tmp_path / "out/methods.txt").read_text()


def test_a_table_gives_ids_and_files_and_no_path_is_recorded(tmp_path, walk):
    ball(tmp_path / "Jane Doe/Doe.nii.gz")
    (tmp_path / "Jane Doe/Roe.nii.gz").write_bytes(b"nonsense")
    table = tmp_path / "cases.csv"
    table.write_text("ID;Image;Seeds\n007;Jane Doe/Doe.nii.gz;seeds.nii.gz\n=1+1;Jane Doe/Roe.nii.gz;seeds.nii.gz\n")
    assert [row["status"] for row in walk(table, seeds=None).rows] == ["ok", "failed"]
    assert "\n'=1+1," in (tmp_path / "out/summary.csv").read_text()
    for path in (tmp_path / "out").rglob("*.*"):
        assert not any(word in path.read_bytes() for word in (b"Jane Doe", b"Doe.nii", b"Roe.nii"))
    record = json.loads((tmp_path / "out/records/007.json").read_text())
    assert set(record["run"]["inputs"]) == {"image", "seeds"} and "numpy" in record["run"]["versions"]


def test_a_folder_of_further_files_is_matched_by_case(tmp_path, walk):
    for case in "ab":
        truth(tmp_path / f"masks/{case}_mask.nii.gz")
    with pytest.raises(InputError, match="no mask for c"):
        walk(mask=tmp_path / "masks")
    assert not (tmp_path / "out").exists()
    truth(tmp_path / "masks/c.nii.gz")
    assert not walk(mask=tmp_path / "masks").failed


def test_a_wrong_option_stops_the_run_before_any_work(tmp_path, walk):
    with pytest.raises(InputError, match="did you mean 'tolerance'"):
        walk(tolerence=1)
    assert not (tmp_path / "out").exists()
