"""The reports as a reader meets them, in headless Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import probseg
from probseg import Grid, Image, LabelMap, Segmentation
from probseg.io import read_table
from probseg.report.charts import histogram_chart
from probseg.report.cohort_page import find_outliers
from probseg.report.planes import choose_planes
from probseg.segmentation import Flag, Histogram
from tests.cohort.examples import AFFINE, DISTANCE

NAUGHTY = "<img src=x>"


def result(mask, affine=AFFINE, **more):
    grid = Grid(mask.shape, affine)
    probabilities = Image(np.stack([~mask, mask], -1).astype("f4"), grid, ("background", NAUGHTY))
    labels = LabelMap(mask.astype("u1"), grid, {0: "background", 1: NAUGHTY})
    return Segmentation(labels, probabilities, Image(100.0 * mask, grid), **more)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    yield page
    page.close()
    assert not trouble


def outline(page, plane=0):
    """The columns of a plane's coloured pixels, from 0 at the left to 1 at the right."""
    return (
        page.locator("canvas")
        .nth(plane)
        .evaluate("""canvas => {
        const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height), columns = [];
        for (let at = 0; at < data.length; at += 4)
            if (Math.abs(data[at] - data[at + 1]) > 30) columns.push((at / 4) % canvas.width / canvas.width);
        return columns;
    }""")
    )


def test_outlines_scroll_and_toggle(tmp_path, page):
    page.goto(probseg.save(result(DISTANCE < 6), tmp_path, NAUGHTY).as_uri())
    assert page.locator("h1").inner_text() == NAUGHTY
    assert page.locator("figure.plane figcaption").all_inner_texts() == ["Axial", "Coronal", "Sagittal"]
    middle = np.ptp(outline(page))
    page.locator("input[type=range]").first.fill("0")
    assert 0 < np.ptp(outline(page)) < middle
    page.locator("canvas").first.hover()
    page.mouse.wheel(0, 100)
    page.wait_for_function("() => document.querySelector('input[type=range]').value == 1")
    thin = len(outline(page, 1))
    page.get_by_label("fill").check()
    assert len(outline(page, 1)) > 5 * thin
    page.get_by_label(NAUGHTY).uncheck()
    assert outline(page) == outline(page, 2) == []


@pytest.mark.parametrize("direction", [1, -1])
def test_the_patients_left_is_on_the_side_marked_l(tmp_path, page, direction):
    mask = np.zeros((20, 20, 20), bool)
    mask[2:6, 8:12, 8:12] = True  # at low x, the left, once stored in the direction that the affine says
    page.goto(probseg.save(result(mask[::direction], np.diag([direction, 1, 1, 1])), tmp_path).as_uri())
    left, right = (page.locator(".screen").first.get_by_text(side).bounding_box()["x"] for side in "LR")
    assert left < right and max(outline(page) + outline(page, 1)) < 0.5


def test_the_cohort_page_sorts_marks_and_keeps_text_as_text(tmp_path, page):
    probseg.save(result(DISTANCE < 4, confidence=0.9), tmp_path, "a sure one")
    probseg.save(result(DISTANCE < 5, confidence=0.4), tmp_path, "=1+1")
    probseg.save(result(DISTANCE < 6, confidence=0.9, flags=(Flag("odd", "<b>Odd</b>"),)), tmp_path, NAUGHTY)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("h3").all_text_contents() == [NAUGHTY, "=1+1", "a sure one"]
    assert page.locator(".flag").text_content() == "<b>Odd</b>"
    page.get_by_label("mark").nth(1).check()
    page.reload()
    with page.expect_download() as download:
        page.locator("#save").click()
    assert read_table(download.value.path()) == [{"id": "=1+1"}] and "'=1+1" in download.value.path().read_text()
    page.locator("#filter").select_option(label="Marked")
    assert page.locator(".case:visible").count() == 1
    page.locator("#filter").select_option(label="All")
    page.get_by_role("link", name=NAUGHTY).click()
    assert page.locator("h1").inner_text() == NAUGHTY and page.locator("canvas").count() == 3


def test_outliers():
    volumes = [600, 610, 590, 620, 580, 605, 595, 615, 300]
    rows = [{"id": str(index), "volume_GM_ml": size, "copy": size, "count": 1} for index, size in enumerate(volumes)]
    assert find_outliers(rows) == {"8": ["volume_GM_ml"]}


def test_a_result_shows_itself_in_a_notebook():
    view = result(DISTANCE < 4)._repr_html_()
    assert "data:image/jpeg" in view and "&lt;img src=x&gt;" in view and "<script" not in view


def test_a_thumbnail_closes_in_on_what_is_labelled():
    mask = np.zeros((64, 64, 64), bool)
    mask[8:56, 30:34, 30:34] = True
    axial, _, sagittal = choose_planes(result(mask, np.eye(4)).labels, close_up=True)
    assert axial.cut(mask, axial.best).shape == (32, 56) and axial.aspect == 56 / 32
    assert sagittal.cut(mask, sagittal.best).sum() == 16


def test_a_small_class_stays_visible_in_a_peaked_histogram():
    counts = [100, *[0] * 30, 1]
    chart = histogram_chart(Histogram("x", range(32), counts, {"a": counts, "b": counts}), result(DISTANCE < 4).labels)
    (_, first, points), (_, second, _) = chart["curves"]
    assert "square-root" in chart["title"] and float(points.rpartition(",")[2]) < 45 and first != second
