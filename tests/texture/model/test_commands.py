import numpy as np
import pytest

import probseg
from probseg.cli import main
from probseg.io import read_table, write_image, write_table
from tests.texture.model.abdomens import liver_case


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("cases"), []
    for case in map(liver_case, range(3)):
        mask = probseg.LabelMap(case.mask.astype(np.uint8), case.image.grid)
        files = {"image": case.image, "labels": case.labels, "mask": mask}
        for column, content in files.items():
            write_image(content, folder / f"{column}{case.id}.nii")
        rows.append({"id": case.id, **{column: f"{column}{case.id}.nii" for column in files}})
    write_table(rows, folder / "cases.csv")
    return folder / "cases.csv"


def test_train_predict_and_fuse(table, tmp_path, capsys):
    assert run("texture", "train", table, "-o", tmp_path / "model", "--names", "5=cyst") == 0
    assert "cyst" in capsys.readouterr().out
    predict = ["texture", "predict", table, "--model", tmp_path / "model", "-o"]
    assert run(*predict, tmp_path / "a") == 0
    assert len(read_table(tmp_path / "a/1_lesions.csv", ["volume_ml", "diameter_mm"])) == 2
    assert run(*predict, tmp_path / "b", "--prior", tmp_path / "a") == 0
    assert run("fuse", tmp_path / "a", tmp_path / "a", "-o", tmp_path / "c") == 0
    alone, merged, fused = (probseg.load_result(tmp_path / name, "1").probabilities.data for name in "abc")
    np.testing.assert_allclose(merged, fused, atol=1e-3)
    assert np.abs(fused - alone).max() > 0.1
    assert run("fuse", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "a") == 2


def test_validate(table, tmp_path):
    assert run("texture", "validate", table, "-o", tmp_path, "--folds", 2) == 0
    scores = ["dice", "hd95_mm", "calibration_error"]
    (row,) = read_table(tmp_path / "validation_summary.csv", [*scores, *(f"{name}_no_texture" for name in scores)])
    assert (row["class"], row["cases"]) == ("tumour", "3")
    assert float(row["dice"]) > 0.75
    assert [row["status"] for row in read_table(tmp_path / "summary.csv", ["id"])] == ["ok"] * 3


def test_search(table, tmp_path):
    image, mask = table.with_name("image0.nii"), table.with_name("mask0.nii")
    assert run("texture", "search", image, "--mask", mask, "-o", tmp_path, "--diameter", 15) == 0
    assert len(read_table(tmp_path / "image0_candidates.csv", ["rank", "score"])) >= 2
    assert (tmp_path / "image0_unlikeliness.nii.gz").is_file()
