"""Case tables, class names, settings and model files."""

import csv
import io as buffers
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probseg import InputError, io


@pytest.fixture
def table(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in "a.nii", "b c.nii":
        (tmp_path / "scans" / name).touch()

    def write(text, name="cases.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "id,image,Site\n007,scans/a.nii,x\né,scans/b c.nii,y",
        "\ufeffID;Image;Site\r\n007;scans\\a.nii;x\r\né;scans\\b c.nii;y\r\n;;\r\n",
        'My study, 2024\n\n id , image , Site,,\n\n 007, "scans/a.nii", x,,\n,,\né ,scans/b c.nii,y\n',
        "sep=\t\n\tSite\tid\timage\tmask\r1\tx\t007\tscans/a.nii\tNA\r2\ty\té\tscans/b c.nii\r",
    ],
)
def test_a_table_is_read_as_people_save_it(table, tmp_path, text):
    assert io.read_cases(table(text), need=()) == (
        io.Case("007", tmp_path / "scans/a.nii", extra={"Site": "x"}),
        io.Case("é", tmp_path / "scans/b c.nii", extra={"Site": "y"}),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,image\na,scans/a.nii", "no column 'labels'"),
        ("id,image,labels\n", "no cases"),
        ("id,image,labels,Image\n", "more than one column 'image'"),
        ("id,image,labels\na,scans/a.nii,scans/a.nii,x", "line 2, has more cells"),
        ('id,image,labels,note\na,scans/a.nii,scans/a.nii,"x\nb,scans/a.nii,scans/a.nii,y', "quotation"),
        ("id,image,labels\na,scans/a.nii,\nA,gone.nii,scans/a.nii", "line 2: labels is empty; line 3: .*repeats.*gone"),
        ("id,image,labels\n../a,scans/a.nii,scans/a.nii", "no slash"),
        ("id,image,labels\n..,scans/a.nii,scans/a.nii", "needs an id"),
    ],
)
def test_every_fault_of_a_table_is_named_at_once(table, text, cause):
    with pytest.raises(InputError, match=cause):
        io.read_cases(table(text))


def test_another_encoding_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "a.csv").write_text("id,image\né,a", encoding="cp1252")
    with pytest.raises(InputError, match="CSV UTF-8"):
        io.read_cases(tmp_path / "a.csv")


def test_further_columns_can_name_files(table, tmp_path):
    [case] = io.read_cases(table("id,image,Seeds,lesion\na,scans/a.nii,scans/b c.nii,"), need=())
    assert (io.cell_path(case, "seeds"), io.cell_path(case, "lesion")) == (tmp_path / "scans/b c.nii", None)


def test_class_names_come_from_the_caller_or_from_beside_the_table(table):
    cases = io.read_cases(table("id,image\na,scans/a.nii"), need=())
    assert io.class_names(cases) == {}
    path = table("Index\tName\tcolor\n1\tliver\t#f00\n02\tleft kidney\n", "labels.tsv")
    for names in None, path, [str(path)], ["1=liver", "2 = left kidney"], "1=liver,2=left kidney":
        assert io.class_names(cases, names) == {1: "liver", 2: "left kidney"}
    for names in ["x=liver"], ["1=a", "2=A"], ["1=a", "1=b"], {1: ""}:
        with pytest.raises(InputError):
            io.class_names(cases, names)


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    row = {"id": "=1+1", "a": "@x", "b": "-2+3", "c": -1.5, "d": np.float32(-2), "e": None, "f": "-7"}
    io.write_table([row], tmp_path / "a.csv")
    cells = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))[1]
    assert cells == ["'=1+1", "'@x", "'-2+3", "-1.5", "-2.0", "", "-7"]


@given(st.lists(st.text("a=+-@'\",; \n1é", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4))
def test_a_written_table_is_read_back(tmp_path_factory, cells):
    rows, path = [{"id": cell, "note": cell} for cell in cells], tmp_path_factory.mktemp("table") / "a.csv"
    io.write_table(rows, path)
    assert io.read_table(path) == rows


def test_settings_are_read_as_editors_save_them(table):
    path = table("\ufeff# mine\r\nBin-Width = 25\r\n[Texture]\r\nradius_MM = 2\r\n", "a.toml")
    assert io.read_settings(path) == {"bin_width": 25, "texture": {"radius_mm": 2}}
    for text, cause in ("contrast = t1", "line 1"), ("a-b = 1\na_b = 2", "twice"), ("a = 1\nb =\xa02", r"b =\\xa02"):
        with pytest.raises(InputError, match=cause):
            io.read_settings(table(text, "a.toml"))


def test_a_tilde_is_the_home_folder_when_writing_as_when_reading(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    io.write_table([{"index": 1, "name": "liver"}], "~/study/labels.tsv")
    io.write_model("~/model", "skin", 1, {"a": 1}, {})
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert io.class_names("~/study/cases.csv") == io.class_names([], "~/study/labels.tsv") == {1: "liver"}
    assert io.read_model("~/model", "skin", 1).meta == {"a": 1}
    with io.protecting(["~/model"]), pytest.raises(InputError, match="replace an input"):
        io.write_model("~/model", "skin", 1, {}, {})


def test_a_file_of_names_with_none_in_it_is_refused(table):
    with pytest.raises(InputError, match="names no classes"):
        io.class_names([], table("index,name\n", "names.csv"))


def test_a_model_survives_with_the_same_bytes(tmp_path):
    arrays = {"means": np.arange(6.0).reshape(2, 3).T, "none": np.zeros((0, 3), "i2")}
    digests = [io.write_model(tmp_path / name, "skin", 2, {"levels": np.int64(3)}, arrays) for name in "ab"]
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    model = io.read_model(tmp_path / "a", "skin", 3)
    assert (model.version, model.meta, model.digest) == (2, {"levels": 3}, digests[0])
    np.testing.assert_equal(model.arrays, arrays)
    with pytest.raises(InputError, match="is a skin model"):
        io.read_model(tmp_path / "a", "texture", 3)
    with pytest.raises(InputError, match="upgrade"):
        io.read_model(tmp_path / "a", "skin", 1)


@pytest.mark.parametrize("header", [{"descr": "|O", "shape": (1,)}, {"descr": "<f8", "shape": (10**6, 10**6)}])
def test_a_model_holds_no_objects_and_no_more_than_its_bytes(tmp_path, header):
    io.write_model(tmp_path / "a", "skin", 1, {}, {"x": np.zeros(1)})
    content = buffers.BytesIO()
    np.lib.format.write_array_header_1_0(content, header | {"fortran_order": False})
    with zipfile.ZipFile(tmp_path / "a") as valid, zipfile.ZipFile(tmp_path / "b", "w") as changed:
        changed.writestr("model.json", valid.read("model.json"))
        changed.writestr("x.npy", content.getvalue() + bytes(8))
    with pytest.raises(InputError, match="damaged"):
        io.read_model(tmp_path / "b", "skin", 1)
