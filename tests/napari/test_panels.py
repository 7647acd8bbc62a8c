import subprocess
import sys
import threading
from importlib.metadata import requires

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import probseg
from probseg import phantoms, progress
from probseg.io import write_image
from probseg.metrics import dice
from probseg.napari import view
from tests.cohort import examples
from tests.io import samples
from tests.napari.driving import (
    clear,
    drag_mouse,
    open_file,
    open_panel,
    pick,
    press,
    press_undo_keys,
    save,
    settle,
    stroke,
)


def shown(labels):
    return view.turned(labels.data, labels.grid).data


def opened(viewer, folder, image, name):
    write_image(image, folder / name)
    return open_file(viewer, folder / name)


def error_in(notices):
    severity, text = notices.pop()
    assert severity == "error"
    return text


def two_balls(folder):
    """A cohort's result that misses the second of two balls, on an oblique, flipped and sheared grid."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec([0.3, 0.1, 1.4]).as_matrix() @ [[-1, 0, 0], [0, 1.2, 0.2], [0, 0, 1.5]]
    affine[:3, 3] = 40, -70, 9
    places = np.indices((44, 24, 20)).transpose(1, 2, 3, 0)
    first, second = (np.linalg.norm(places - (centre, 11, 9), axis=-1) < 5 for centre in (10, 31))
    values = 100 * (first | second) + np.random.default_rng(0).normal(0, 3, first.shape)
    seeds = first + 2 * second.astype("u1")
    seeds[:, 0] = 2
    for name, data in (("scan", values.astype("f4")), ("seeds", seeds)):
        file = nib.Nifti1Image(data, affine)
        file.set_sform(affine, 4)
        nib.save(file, folder / f"{name}.nii.gz")
    probseg.run("walk", folder / "scan.nii.gz", folder / "out", seeds=folder / "seeds.nii.gz")
    return first, second


def test_a_stroke_corrects_a_stored_result_which_a_cohort_then_keeps(viewer, tmp_path):
    first, second = two_balls(tmp_path)
    out, before = tmp_path / "out", examples.summary(tmp_path / "out")["scan"]
    open_file(viewer, tmp_path / "scan.nii.gz")
    layer, panel = open_file(viewer, out), open_panel(viewer, "Random walker")
    original, grid = layer.data.copy(), probseg.load(tmp_path / "scan.nii.gz").grid
    centre = np.ravel(view.view_indices(np.array([[31, 11, 9]]), grid))
    panel.options.controls["reach"].setText("20")
    for _ in range(2):
        assert np.array_equal(layer.data, original)
        pick(panel.brush, "1")
        stroke(panel.strokes, centre - (0, 2, 0), centre + np.array((0, 2, 0)))
        settle(panel)
        corrected = layer.data.copy()
        assert dice(view.turned_back(corrected, grid) == 1, first | second) > 0.99 and not panel.strokes.data.any()
        press(panel, "Undo")
    layer.redo()
    layer.data_setitem(view.view_indices(np.array([[1, 2, 3]]), grid), 5)
    save(panel)

    saved, source = nib.load(out / "scan_dseg.nii.gz"), nib.load(tmp_path / "scan.nii.gz")
    expected = view.turned_back(corrected, grid).copy()
    expected[1, 2, 3] = 5
    assert np.array_equal(saved.get_fdata(), expected)
    assert np.array_equal(saved.affine, source.affine) and saved.header["sform_code"] == 4
    result, row = probseg.load_result(out), examples.summary(out)["scan"]
    assert result.provenance["edited"] and result.probabilities.channel("5")[1, 2, 3] == 1
    assert 1.95 < float(row["volume_1_ml"]) / float(before["volume_1_ml"]) < 2.05 and "edited" in row["flags"]
    assert viewer.layers["scan p(1)"].data[tuple(centre)] == 1

    probseg.run("walk", tmp_path / "scan.nii.gz", out, seeds=tmp_path / "seeds.nii.gz", overwrite=True)
    assert np.array_equal(open_file(viewer, out).data, layer.data)


def test_a_correction_is_not_saved_over_another_or_with_another_image(viewer, notices, tmp_path):
    two_balls(tmp_path)
    scan = probseg.load(tmp_path / "scan.nii.gz")
    stamps, panel = examples.stamps(tmp_path / "out"), open_panel(viewer, "Random walker")
    open_file(viewer, tmp_path / "out").data[0] = 1
    save(panel)
    assert "No layer is chosen as the image" in error_in(notices)
    opened(viewer, tmp_path, probseg.Image(scan.data + 1, scan.grid), "other.nii.gz")
    save(panel)
    assert "another image" in error_in(notices) and "No layer is the image that scan was made from" in notices[-1][1]

    open_file(viewer, tmp_path / "scan.nii.gz")
    press(panel, "Paint strokes")
    assert panel.image.currentText() == "scan"
    panel.seeds.choose(open_file(viewer, tmp_path / "seeds.nii.gz"))
    press(panel, "Segment")
    panel.result.layer.data[0] = 1
    save(panel, tmp_path / "out")
    assert "tick Replace" in error_in(notices) and examples.stamps(tmp_path / "out") == stamps
    panel.replace.setChecked(True)
    save(panel)
    assert probseg.load_result(tmp_path / "out").provenance["edited"]


def test_a_skin_lesion_is_found_mended_with_the_mouse_and_measured_again(viewer, tmp_path):
    photograph, truth = phantoms.skin_phantom(0, shape=(192, 256), clutter=())
    opened(viewer, tmp_path, photograph, "mole.png")
    skin = open_panel(viewer, "Skin lesion")
    skin.options.controls["pixel_mm"].setText("0.1")
    press(skin, "Segment")
    layer = viewer.layers["mole labels"]
    assert dice(layer.data == 1, truth.data != 0) > 0.85
    save(skin, tmp_path / "out")
    before = probseg.load_result(tmp_path / "out")
    assert "edited" not in before.provenance

    clear(viewer)
    open_file(viewer, tmp_path / "mole.png")
    layer = open_file(viewer, tmp_path / "out")
    walker, centre = open_panel(viewer, "Random walker"), np.argwhere(layer.data).mean(0)
    pick(walker.brush, "background")
    drag_mouse(viewer, centre - (0, 12), centre + np.array((0, 12)))
    settle(walker)
    assert not layer.data[round(centre[0]), round(centre[1]) - 10 : round(centre[1]) + 10].any()
    save(walker)
    after = probseg.load_result(tmp_path / "out")
    assert np.array_equal(after.labels.data, layer.data)
    assert after.measurements["area_mm2"] == pytest.approx(layer.data.sum() / 100)
    assert after.measurements["area_mm2"] < before.measurements["area_mm2"] - 1
    assert after.measurements.keys() == before.measurements.keys()


def test_strokes_wait_their_turn_and_a_dicom_series_gets_a_new_seg(viewer, tmp_path):
    scan = samples.right_handed(shape=examples.DISTANCE.shape)
    series = samples.write_series(tmp_path / "ct", probseg.Image(100 * (examples.DISTANCE < 4), scan.grid))
    grid, out = probseg.load(series).grid, tmp_path / "out"
    seeds = probseg.LabelMap((examples.DISTANCE < 2) + 2 * (examples.DISTANCE > 8), grid)
    probseg.save(probseg.random_walker(series, seeds), out, export=["dicom-seg"])
    open_file(viewer, series)
    layer, panel = open_file(viewer, out), open_panel(viewer, "Random walker")
    pick(panel.brush, "new class 3")
    panel.options.controls["reach"].setText("0.1")
    panel.strokes.brush_size = 1
    for corner in (1, 3, 5):
        stroke(panel.strokes, (1, corner, 1), (1, corner, 2))
    settle(panel)
    press_undo_keys(viewer)
    assert np.argwhere(layer.data == 3).tolist() == [[1, 1, 1], [1, 1, 2], [1, 3, 1], [1, 3, 2]]
    save(panel)
    assert np.array_equal(shown(probseg.load_labels(out / "ct_seg.dcm", grid)), layer.data)


def test_brain_tissues_with_a_mask_and_an_option(viewer, tmp_path):
    scan, truth = phantoms.brain_phantom(0, spacing=4.0)
    opened(viewer, tmp_path, scan, "t1.nii.gz")
    panel = open_panel(viewer, "Brain tissues")
    panel.region.choose(opened(viewer, tmp_path, truth, "truth.nii.gz"))
    pick(panel.options.controls["denoise"], "off")
    press(panel, "Segment")
    assert dice(viewer.layers["t1 labels"].data == 2, shown(truth) == 2) > 0.8
    assert "GM (ml)" in panel.figures.text()
    save(panel, tmp_path / "out")
    assert probseg.load_result(tmp_path / "out").provenance["options"]["denoise"] is False


def test_texture_maps_and_a_model_from_strokes(viewer, notices, tmp_path, monkeypatch):
    rough = np.zeros((24, 40, 40), bool)
    rough[:, :, 20:] = True
    values = np.random.default_rng(0).normal(0, 1, rough.shape) * np.where(rough, 60, 10) + 200
    grid = view.assumed_grid(rough.shape, np.full(3, 2.0))
    opened(viewer, tmp_path, probseg.Image(values.astype("f4"), grid), "scan.nii.gz")
    panel = open_panel(viewer, "Texture")
    panel.map_options.controls["features"].setText("contrast, joint_entropy")
    press(panel, "Compute maps")
    contrast = viewer.layers["scan contrast"].data
    assert contrast[rough].mean() > 5 * contrast[~rough].mean() and "scan joint_entropy" in viewer.layers

    panel.names.setText("1=rough")
    press(panel, "New layer to paint")
    strokes = panel.labels.layer
    strokes.brush_size = 7
    stroke(strokes, (12, 5, 30), (12, 35, 30))
    press(panel, "Train and predict")
    assert "Paint the background" in error_in(notices)
    pick(panel.brush, "background")
    stroke(strokes, (12, 5, 8), (12, 35, 8))
    press(panel, "Train and predict")
    predicted = viewer.layers["scan labels"].data
    assert dice(predicted == 1, rough) > 0.85 and "rough (ml)" in panel.figures.text()

    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (str(tmp_path / "a.model"), ""))
    press(panel, "Save model…")
    panel.model.text.setText(str(tmp_path / "a.model"))
    press(panel, "Predict")
    layer = panel.result.layer
    assert layer.data is not predicted and np.array_equal(layer.data, predicted)
    layer.data[:] = 0
    layer.data[2:4, 2:4, 2:4] = layer.data[9, 9, 9] = 1
    save(panel, tmp_path / "out")
    lesions = probseg.load_result(tmp_path / "out").tables["lesions"]
    assert [row["volume_ml"] for row in lesions] == pytest.approx([0.064, 0.008])


def test_layers_from_elsewhere_keep_their_scale_and_must_coincide(viewer, notices, tmp_path):
    image = viewer.add_image(100.0 * (examples.DISTANCE < 4), name="ball", scale=(3, 2, 2), translate=(5, 6, 7))
    marks = ((examples.DISTANCE < 2) + 2 * (examples.DISTANCE > 8)).astype("u1")
    panel, seeds = open_panel(viewer, "Random walker"), viewer.add_labels(marks, scale=image.scale)
    panel.seeds.choose(seeds)
    press(panel, "Segment")
    assert "does not lie voxel for voxel" in error_in(notices)
    seeds.translate = image.translate
    press(panel, "Segment")
    layer = viewer.layers["ball labels"]
    assert np.array_equal(layer.data == 1, image.data > 0) and np.array_equal(layer.extent.world, image.extent.world)
    assert "keep its orientation" in notices[0][1]
    assert f"1 (ml): {np.count_nonzero(image.data) * 0.012:.6g}" in panel.figures.text()


def test_bad_options_and_bad_input_are_notices(viewer, notices):
    viewer.add_image(np.ones((20, 20)))
    panel = open_panel(viewer, "Brain tissues")
    panel.options.controls["bias_degree"].setText("many")
    press(panel, "Segment")
    assert "Option bias_degree cannot be 'many'" in error_in(notices)
    panel.options.controls["bias_degree"].clear()
    press(panel, "Segment")
    assert "must be one 3-D volume" in error_in(notices) and panel.buttons["Segment"].isEnabled()


def test_work_runs_off_the_interface_with_progress_and_can_be_cancelled(viewer, monkeypatch):
    threads, pause = [], threading.Event()

    def endless(*_, **__):
        threads.append(threading.current_thread())
        for _ in range(60_000):
            progress.step("Thinking", 3, 10)
            pause.wait(0.005)
        raise AssertionError("it was not cancelled")

    monkeypatch.setattr(probseg.skin, "segment", endless)
    viewer.add_image(np.ones((20, 20)))
    panel = open_panel(viewer, "Skin lesion")
    panel.buttons["Segment"].click()
    while panel.job.bar.text() != "Thinking" and panel.job.busy:
        settle()
    assert (panel.job.bar.value(), panel.job.bar.maximum()) == (3, 10) and not panel.buttons["Segment"].isEnabled()
    panel.job.cancel_button.click()
    settle(panel)
    assert threads != [threading.main_thread()] and len(viewer.layers) == 1 and panel.buttons["Segment"].isEnabled()


def test_the_core_neither_installs_nor_imports_qt():
    core = " ".join(line for line in requires("probseg") if "extra ==" not in line).lower()
    assert "numpy" in core and not any(word in core for word in ("napari", "qt", "pyside"))
    script = "import sys, probseg; probseg.correct, probseg.save; print({'napari', 'qtpy', 'PySide6'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
