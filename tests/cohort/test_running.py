import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

import probseg
from probseg import InputError, ProbsegWarning
from probseg.cohort import running
from tests.cohort.examples import DISTANCE, ball, cohort, seeds, stamps, summary, truth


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


def test_a_retrained_shipped_model_counts_as_a_change(tmp_path, walk, monkeypatch):
    assert running._shipped_models(running.METHODS["skin segment"])
    monkeypatch.setattr(running, "_shipped_models", lambda _: [tmp_path / "shipped.model"])
    for content, kept in (("old", 0), ("old", 3), ("new", 0)):
        (tmp_path / "shipped.model").write_text(content)
        assert walk().kept == kept


def test_a_run_killed_as_a_case_finished_is_tidied_by_the_next(tmp_path, walk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", Mock())
        walk()
    assert list((tmp_path / "out").glob(".partial*"))
    assert walk().kept == 3 and not list((tmp_path / "out").rglob(".partial*"))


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
    with pytest.warns(ProbsegWarning, match="mixes"):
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


def test_another_study_or_method_stops_the_run_and_spoils_no_earlier_result(tmp_path, walk):
    walk()
    ball(tmp_path / "other/a.nii.gz", seed=7)
    with pytest.raises(InputError, match="another image"):
        walk(tmp_path / "other")
    with pytest.raises(InputError, match="another image or method"):
        probseg.run("brain segment", tmp_path / "in", tmp_path / "out")
    assert not (tmp_path / "out/records/failed").exists()


def test_a_case_stays_itself_when_the_study_moves_or_its_link_changes(tmp_path):
    images, marks = cohort(tmp_path / "old", "a")
    (images / "b.nii.gz").symlink_to(ball(tmp_path / "annex/1.nii.gz"))
    probseg.run("walk", images, tmp_path / "old/out", seeds=marks)
    new = (tmp_path / "old").rename(tmp_path / "new")
    ball(new / "in/a.nii.gz", radius=5)
    (new / "in/b.nii.gz").unlink()
    (new / "in/b.nii.gz").symlink_to(ball(tmp_path / "annex/2.nii.gz", radius=5))
    (new / "out/records/._a.json").write_bytes(b"\0\5\x16\7")  # what macOS adds to a copy
    again = probseg.run("walk", new / "in", new / "out", seeds=new / marks.name)
    assert (again.kept, again.failed, list(summary(new / "out"))) == (0, [], ["a", "b"])


def test_someone_elses_summary_is_not_replaced(tmp_path, walk):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/summary.csv").write_text("mine")
    with pytest.raises(InputError, match=r"summary\.csv exists"):
        walk()
    with pytest.raises(InputError, match=r"summary\.csv exists"):
        probseg.save(probseg.random_walker(tmp_path / "in/a.nii.gz", tmp_path / "seeds.nii.gz"), tmp_path / "out")
    assert (tmp_path / "out/summary.csv").read_text() == "mine"
    assert not walk(overwrite=True).failed


def test_labels_saved_over_in_another_program_are_measured_again(tmp_path, walk):
    walk()
    truth(tmp_path / "out/a_dseg.nii.gz", radius=6)
    (tmp_path / "out/b_dseg.nii.gz").write_bytes(b"half saved")
    a, b, c = walk().rows
    assert (a["volume_1_ml"], a["edited"]) == (pytest.approx((DISTANCE < 6).sum() * 0.012), True)
    assert "cannot be read" in b["reason"] and "edited" not in c
    assert (tmp_path / "out/b_dseg.nii.gz").read_bytes() == b"half saved"


def test_an_interrupted_run_leaves_no_summary_of_what_it_replaced(tmp_path, walk, monkeypatch):
    walk()
    monkeypatch.setattr(running, "summarise_folder", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        walk(tolerance=1e-4)
    assert not (tmp_path / "out/summary.csv").exists() and not (tmp_path / "out/report.html").exists()


def test_a_folder_that_mixes_options_is_pointed_out(tmp_path, walk):
    walk()
    with pytest.warns(ProbsegWarning, match="mixes results"):
        assert len(walk([tmp_path / "in/a.nii.gz", tmp_path / "in/b.nii.gz"], tolerance=1e-4).rows) == 2


def test_no_reason_names_the_output_folder(tmp_path, walk):
    seeds(tmp_path / "out/a_dseg.nii.gz")
    (tmp_path / "out/records").mkdir()
    (tmp_path / "out/records/z.json").write_text("{")
    walk()
    assert [row["status"] for row in summary(tmp_path / "out").values()] == ["failed", "ok", "ok", "failed"]
    assert tmp_path.name not in (tmp_path / "out/summary.csv").read_text()
