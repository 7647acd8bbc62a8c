"""What could identify a patient stays out of everything that a run writes or prints."""

import base64
import re
from io import BytesIO

import numpy as np
import PIL.Image

from probseg import Grid, Image, LabelMap, Segmentation
from probseg.cli import main
from probseg.report import case_page, thumbnail
from tests.io.samples import uid, write_series


def test_only_info_shows_a_series_description(tmp_path, capsys):
    for number in (1, 2):
        write_series(tmp_path / "in/a", number=number, SeriesDescription="Jane Doe")
    scans, out = str(tmp_path / "in"), tmp_path / "out"
    assert main(["brain", "segment", scans, "-o", str(out)]) == 1
    assert main(["texture", "features", scans, "-o", str(out / "table.csv")]) == 1
    texts = [*capsys.readouterr(), *(path.read_text() for path in out.rglob("*") if path.is_file())]
    assert "2 series" in (out / "summary.csv").read_text()
    assert not any("Doe" in text or uid("series", 1) in text for text in texts)
    assert main(["info", f"{scans}/a"]) == 2
    assert "2 (Jane Doe" in capsys.readouterr().err


def test_no_picture_of_a_head_depends_on_the_face():
    grid = Grid.regular((40, 40, 40), 2.0)
    distance = 2 * np.linalg.norm(np.indices(grid.shape) - 19.5, axis=0)
    labels = LabelMap(((distance < 24) * (1 + (distance < 12))).astype("u1"), grid, {1: "GM", 2: "WM"})
    probabilities = Image(np.stack([labels.data == 1, labels.data == 2], -1).astype("f4"), grid, ("GM", "WM"))

    def pictures(beyond):
        head = Image(np.where(distance > beyond, 40.0, 50.0 * labels.data), grid)
        result = Segmentation(labels, probabilities, head, maps={"desc-preproc_T1w": head})
        urls = re.findall(r'"data:image/jpeg;base64,([^"]+)"', case_page(result, "a"))
        return [*map(base64.b64decode, urls), thumbnail(result)]

    bare = pictures(np.inf)
    assert len(bare) == 5 and pictures(33) == bare
    assert all(near != plain for near, plain in zip(pictures(27), bare, strict=True))
    assert PIL.Image.open(BytesIO(bare[3])).mode == "L"
