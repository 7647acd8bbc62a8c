"""How soon a correction appears in a real viewer, from the end of a stroke to the redrawn canvas.

    python benchmarks/napari_plugin.py                      # the table in docs/napari.md
    python benchmarks/napari_plugin.py --screenshot FILE    # that page's picture, from the demo's phantom

It needs the napari extra and Xvfb. The results to correct are the reference labels with a part taken away.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import DATA, print_table
from PIL import Image as Picture

import probseg
from probseg import phantoms
from probseg.io import read_cases, read_names, write_image

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.napari.driving import clear, open_file, open_panel, pick, press, settle, start_display


def as_result(image, labels, names):
    maps = np.zeros((*labels.shape, len(names)), np.float32, "F")
    for index, value in enumerate(names):
        maps[..., index] = labels == value
    grid = image.grid
    return probseg.Segmentation(
        probseg.LabelMap(labels, grid, names), probseg.Image(maps, grid, (*names.values(),)), image
    )


def photograph():
    case = read_cases(DATA / "skin" / "full-size")[0]
    picture = Picture.open(case.image).resize((1024, 768))
    mask = np.array(Picture.open(case.labels).resize((1024, 768), Picture.Resampling.NEAREST)) != 0
    return as_result(probseg.load(picture), mask.astype(np.uint8), {0: "background", 1: "lesion"})


def scan():
    folder = DATA / "ct" / "ircad"
    image = probseg.load(folder / "image.nii.gz")
    labels = probseg.load_labels(folder / "labels.nii.gz", image).data
    return as_result(image, labels, {0: "background", **read_names(folder / "labels.tsv")})


def time_strokes(viewer, result, lengths):
    from napari.layers import Layer

    from probseg.napari.layers import Held, image_layers, result_layers

    for made in (*image_layers(result.image, "image"), *result_layers(Held(result, "case"))):
        layer = viewer.add_layer(Layer.create(*made))
    panel = open_panel(viewer, "Random walker")
    value = max(result.labels.names.keys() - {0}, key=lambda value: np.count_nonzero(layer.data == value))
    centre = np.median(np.argwhere(layer.data == value), axis=0).round()
    viewer.dims.set_point(range(layer.ndim), layer.data_to_world(centre))
    for length in lengths:
        half, times = np.eye(layer.ndim)[-2] * length / 2, []
        for _ in range(4):  # the first loads the compiled solver
            pick(panel.brush, "background")
            with panel.strokes.block_history():
                for point in np.linspace(centre - half, centre + half, length // 2):
                    panel.strokes.paint(point, -1)
                settle()
                before, start = np.count_nonzero(layer.data), time.perf_counter()
            settle(panel)
            viewer.screenshot(flash=False)
            times.append(time.perf_counter() - start)
            changed = before - np.count_nonzero(layer.data)
            press(panel, "Undo")
        grid, classes = " x ".join(map(str, result.grid.shape)), len(result.probabilities.channels)
        yield grid, classes, length, changed, float(np.median(times[1:])), times[0]
    clear(viewer)


def screenshot(viewer, folder, path):
    """The abdomen phantom's labels without part of the liver, while a stroke is being drawn on that part."""
    image, truth = phantoms.abdomen_phantom(0, spacing=1.5, tumours=2)
    write_image(image, folder / "abdomen.nii.gz")
    probseg.save(as_result(image, truth.data, truth.names), folder / "results", "abdomen")
    open_file(viewer, folder / "abdomen.nii.gz").contrast_limits = (-160, 240)
    layer, panel = open_file(viewer, folder / "results"), open_panel(viewer, "Random walker")
    level = (layer.data == 5).sum(axis=(1, 2)).argmax()
    liver = np.argwhere(layer.data[level] == 1)
    lobe = liver[liver[:, 1] > np.percentile(liver[:, 1], 87)]
    layer.data[level][tuple(lobe.T)] = 0
    centre = np.array([level, *np.median(lobe, axis=0)])
    viewer.dims.set_point(range(3), layer.data_to_world(centre))
    pick(panel.brush, "liver")
    panel.options.unfolded.setChecked(True)
    panel.folder.text.setText("results")
    for _ in range(10):  # each round lays out one level of widgets
        settle()
    viewer.reset_view()
    with panel.strokes.block_history():
        for shift in range(-9, 10):
            panel.strokes.paint(centre + np.array([0, shift**2 / 20, shift]), 1)
        settle()
        picture = Picture.fromarray(viewer.screenshot(canvas_only=False, flash=False))
    settle(panel)
    picture.convert("RGB").save(path, optimize=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--screenshot", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"DISPLAY": start_display()[1], "NAPARI_CONFIG": f"{folder}/settings.yaml"}
        import napari

        viewer = napari.Viewer()
        viewer.window.resize(1280, 860)
        if arguments.screenshot:
            screenshot(viewer, Path(folder), arguments.screenshot)
        else:
            rows = [*time_strokes(viewer, photograph(), (40, 300)), *time_strokes(viewer, scan(), (20, 150))]
            print_table(["Image", "Classes", "Stroke (px)", "Voxels changed", "Seconds", "First time"], rows)
        viewer.close()


if __name__ == "__main__":
    main()
