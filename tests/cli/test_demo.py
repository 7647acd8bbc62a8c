import pytest

from probseg.cli import main
from probseg.io import read_table


def test_the_demo_runs_all_three_methods_and_says_where_its_report_is(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    report = tmp_path / "demo-output/report.html"
    assert str(report) in capsys.readouterr().out and report.read_text().count("data:image/jpeg") == 3
    rows = read_table(tmp_path / "demo-output/summary.csv")
    assert {row["id"] for row in rows} == {"brain", "ct", "skin"}
    assert min(float(row["dice"]) for row in rows) > 0.9


@pytest.mark.parametrize("name", ["report.html", "summary.csv", "inputs/brain.nii.gz"])
def test_the_demo_leaves_other_work_alone(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert main(["demo", "-o", str(tmp_path)]) == 2
    assert (tmp_path / name).read_text() == "mine"
