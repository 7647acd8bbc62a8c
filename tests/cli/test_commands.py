import argparse
import json
import os
import pty
import subprocess
import sys

import pytest

from probseg.cli import main
from probseg.cli.brain import SEGMENT
from probseg.cli.entry import COMMANDS
from probseg.cli.evaluate import EVALUATE
from probseg.cli.flags import settings_for
from tests.cohort.examples import DISTANCE, ball, cohort, truth, write


@pytest.fixture
def walk(tmp_path, monkeypatch):
    cohort(tmp_path)
    monkeypatch.chdir(tmp_path)
    return lambda *more, source="in/a.nii.gz": main(["walk", source, "--seeds", "seeds.nii.gz", "-o", "out", *more])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert f"usage: probseg {command}" in capsys.readouterr().out


def test_the_overview_imports_nothing_heavy():
    program = (
        "import sys; from probseg.cli import main; main(['--help']); print({'numpy', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("set()\n")


@pytest.mark.parametrize(
    ("source", "more", "cause"),
    [
        ("missing.nii.gz", [], "does not exist"),
        ("cut.nii.gz", [], "truncated"),
        ("in/a.nii.gz", ["--mask", "empty.nii.gz"], "empty"),
        ("in/a.nii.gz", ["--mask", "other.nii.gz"], "outside the image"),
        ("in/a.nii.gz", ["--tolerance", "7"], "tolerance cannot be '7'"),
        ("in/a.nii.gz", ["--threads", "0"], "threads cannot be"),
        ("in/a.nii.gz", ["--mask", ""], "argument is empty"),
        ("in/a.nii.gz", ["--nonsense"], "--help"),
        ("in/a.nii.gz", ["--part", "3", "2"], "no part 3 of 2"),
        ("in", ["--participant-label", "01"], "needs a BIDS"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, walk, capsys, source, more, cause):
    (tmp_path / "cut.nii.gz").write_bytes((tmp_path / "in/a.nii.gz").read_bytes()[:3000])
    write(tmp_path / "empty.nii.gz", (DISTANCE < 0).astype("u1"))
    write(tmp_path / "other.nii.gz", (DISTANCE > 0).astype("u1").repeat(2, 0)[:, :5])
    assert walk(*more, source=source) == 2
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1 and cause in err
    assert not (tmp_path / "out").exists()


def test_some_failures_exit_1(tmp_path, walk, capsys):
    (tmp_path / "in/b.nii.gz").write_bytes(b"nonsense")
    assert walk(source="in") == 1
    assert "error: b:" in capsys.readouterr().err
    ball(tmp_path / "in/b.nii.gz")
    assert walk(source="in") == 0


def test_settings_come_from_the_file_then_its_section_then_flags(tmp_path, walk, capsys):
    truth(tmp_path / "study/mask.nii.gz")
    settings = tmp_path / "study/settings.toml"
    settings.write_text(
        '\ufeffSigma = 5\nTolerance = 0.1\nmask = "mask.nii.gz"\n[Walk]\ntolerance = 0.01\nprior-weight = 2\n'
        "[brain.segment]\nother = 1\n"
    )
    assert walk("--config", str(settings), "--prior-weight", "3") == 0
    record = json.loads((tmp_path / "out/records/a.json").read_text())
    assert record["provenance"]["options"].items() >= {"sigma": 5, "tolerance": 0.01, "prior_weight": 3}.items()
    assert "mask" in record["run"]["inputs"]
    for text, cause in [
        ("sigmaa = 1", "did you mean sigma"),
        ("[wolk]\nsigma = 1", "no such command"),
        ('mask = ""', "nothing"),
    ]:
        settings.write_text(text)
        assert walk("--config", str(settings)) == 2
        assert cause in capsys.readouterr().err


def test_a_settings_file_finds_names_and_priors_beside_itself(tmp_path):
    settings = tmp_path / "settings.toml"
    settings.write_text('[evaluate]\nnames = "labels.tsv"\n[brain.segment]\npriors = ["GM=gm.nii"]\n')
    found = {}
    for name, command in (("evaluate", EVALUATE), ("brain segment", SEGMENT)):
        command.add_to(parser := argparse.ArgumentParser())
        found |= settings_for(parser, name, settings)
    assert found == {"names": [tmp_path / "labels.tsv"], "priors": [f"GM={tmp_path / 'gm.nii'}"]}


def test_evaluate_prints_and_writes_scores(tmp_path, walk, capsys):
    walk()
    truth(tmp_path / "truth.nii.gz")
    capsys.readouterr()
    assert main(["evaluate", "out", "truth.nii.gz", "-o", "scores.csv"]) == 0
    header, first, _ = (line.split() for line in capsys.readouterr().out.splitlines())
    row = dict(zip(header, first, strict=True))
    assert [row[name] for name in ("dice", "jaccard", "precision", "recall")] == ["1.0000"] * 4
    assert (tmp_path / "scores.csv").read_text().startswith("id,class,dice")


def test_a_terminal_gets_a_progress_bar_and_stdout_stays_clean(walk):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "probseg", "walk", "in", "--seeds", "seeds.nii.gz", "-o", "out"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # the terminal closes
        while True:
            shown += os.read(ours, 4096)
    assert b"Cases" in shown and b"100%" in shown and b"\x1b" not in process.communicate()[0]


@pytest.mark.parametrize("name", ["cases.csv", "in/a.nii.gz", "out/summary.csv"])
def test_scores_never_replace_what_was_scored(tmp_path, walk, name):
    walk()
    truth(tmp_path / "truth.nii.gz")
    (tmp_path / "cases.csv").write_text("id,image,labels\na,in/a.nii.gz,truth.nii.gz\n")
    before = (tmp_path / name).read_bytes()
    assert main(["evaluate", "out", ".", "-o", name]) == 2
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_from_an_old_encoding_is_a_case_like_any_other(tmp_path, walk, capsys):
    (tmp_path / "in/a.nii.gz").rename(tmp_path / os.fsdecode(b"in/M\xfcller.nii.gz"))
    assert walk(source="in") == 0
    assert "ller" in capsys.readouterr().out and "reports/M%FCller.html" in (tmp_path / "out/report.html").read_text()


def test_negative_numbers_may_have_exponents_and_tables_must_be_text(tmp_path, walk, capsys):
    words = ["texture", "features", "in/a.nii.gz", "--range", "-2e1", "1.2e2", "-o"]
    assert main([*words, "table.csv"]) == 0
    assert main([*words, "table.xlsx"]) == 2
    assert ".csv or .tsv" in capsys.readouterr().err and not (tmp_path / "table.xlsx").exists()
