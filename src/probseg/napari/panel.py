"""What every panel has: an image, a job, and the result that can be saved."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image as ImageLayer
from napari.layers import Labels, Layer
from napari.utils.notifications import show_info, show_warning
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QFormLayout, QLabel, QLineEdit, QPushButton, QScrollArea, QVBoxLayout, QWidget

import probseg
from probseg.cohort.correcting import edited, with_image
from probseg.errors import InputError, warn
from probseg.io.records import record_path
from probseg.napari import layers, view
from probseg.napari.controls import LayerChoice, PathChoice
from probseg.napari.jobs import JobBar, noticed
from probseg.napari.layers import Held, LayerData
from probseg.segmentation import Segmentation
from probseg.space import Grid, Image, LabelMap


def _summary(result: Segmentation) -> str:
    values = {f"{name} ({result.volume_unit})": size for name, size in result.volumes.items()} | {**result.measurements}
    return "\n".join(
        f"{name}: {value:.6g}" if type(value) is float else f"{name}: {value}" for name, value in values.items()
    )


class Panel(QWidget):
    """A subclass adds its rows in `build`. napari passes the viewer because of the parameter's name."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari hands plugins a proxy, whose layers would not be the same objects from one look to the next.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.buttons: dict[str, QPushButton] = {}
        body, scroll = QWidget(), QScrollArea()
        self.form, self.job = QFormLayout(body), JobBar(self.on_busy)
        self.form.setContentsMargins(0, 0, 4, 0)
        scroll.setWidgetResizable(True)
        scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroll.setWidget(body)
        column = QVBoxLayout(self)
        column.addWidget(scroll)
        column.addWidget(self.job)
        self.setMinimumWidth(300)

        self.image = self.add_choice("image", lambda layer: type(layer) is ImageLayer and "class" not in layer.metadata)
        self.result = LayerChoice(self.viewer.layers, "result", layers.held_by)
        self.folder, self.case = PathChoice("result folder", folder=True), QLineEdit()
        self.replace, self.figures = QCheckBox("Replace another result of this case"), QLabel()
        self.figures.setTextFormat(Qt.TextFormat.PlainText)
        self.figures.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.build()
        self.add_heading("Save")
        if self.form.indexOf(self.result) < 0:
            self.form.addRow("result", self.result)
        self.form.addRow("folder", self.folder)
        self.form.addRow("case", self.case)
        self.form.addRow(self.replace)
        self.add_button("Save", self.save)
        self.form.addRow(self.figures)
        self.result.currentIndexChanged.connect(self.on_result)
        self.on_result()

    def build(self) -> None:
        raise NotImplementedError

    def add_heading(self, text: str) -> None:
        self.form.addRow(QLabel(f"<b>{text}</b>"))

    def add_choice(self, what: str, suits: Callable[[Layer], Any] | None = None) -> LayerChoice:
        """A required choice among the layers that `suits`; without that, an optional one among labels layers."""
        choice = LayerChoice(self.viewer.layers, what, suits or (lambda layer: type(layer) is Labels), suits is None)
        self.form.addRow(what, choice)
        return choice

    def add_button(self, text: str, action: Callable[[], Any]) -> None:
        self.buttons[text] = button = QPushButton(text)
        button.clicked.connect(lambda: noticed(action))
        self.form.addRow(button)

    def on_busy(self, busy: bool) -> None:
        for button in self.buttons.values():
            button.setEnabled(not busy)

    def on_result(self) -> None:
        held = self.result.layer and layers.held_by(self.result.layer)
        self.case.setText(held.case if held else "")
        self.figures.setText(f"As made or last saved:\n{_summary(held.result)}" if held else "")
        self.replace.setChecked(False)
        if held and held.folder:
            self.folder.text.setText(str(held.folder))

    def chosen_image(self) -> Image:
        return layers.image_of(self.image.required())

    def chosen_labels(self, choice: LayerChoice, image: Image) -> LabelMap | None:
        return choice.layer and layers.labels_of(choice.layer, self.image.required(), image.grid)

    def chosen_result(self) -> tuple[Labels, Held]:
        """The result layer and what it holds. A stored result gets its image: any layer that is it will do."""
        layer = self.result.required()
        if not (held := layers.held_by(layer)):
            raise InputError(f"The layer {layer.name!r} no longer has its result's shape; open the result again.")
        if held.result.image is None:
            self._choose_subject(held)
            held = replace(held, result=with_image(held.result, self.chosen_image()))
        return layer, held

    def _choose_subject(self, held: Held) -> None:
        for layer in self.image.listed:
            if layer is not None and held.subject and layers.fingerprint_of(layer) == held.subject:
                self.image.choose(layer)
                return
        if held.subject:
            warn(f"No layer is the image that {held.case} was made from, so {self.image.required().name!r} is used.")

    def add_layers(self, made: list[LayerData], over: Layer) -> Layer:
        """Add layers of the voxels of `over`, and return the last."""
        for each in layers.laid_over(made, over):
            layer = self.viewer.add_layer(Layer.create(*each))
        return layer

    def add_strokes(self, over: Layer, grid: Grid, names: Mapping[int, str]) -> Labels:
        strokes = self.add_layers([layers.strokes_layer(grid, names)], over)
        strokes.brush_size = max(2, max(grid.shape) // 100)
        strokes.mode = "paint"
        return strokes

    def segment(self, title: str, work: Callable[[], Segmentation], image: Image) -> None:
        """Run a method, and show its result as new layers."""
        over = self.image.required()

        def prepare() -> tuple[Segmentation, list[LayerData]]:
            result = work()
            return result, layers.result_layers(Held(result, image.name or over.name))

        def show(made: tuple[Segmentation, list[LayerData]]) -> None:
            self.result.choose(self.add_layers(made[1], over))
            for flag in made[0].flags:
                show_warning(flag.message)

        self.job.start(title, prepare, show)

    def save(self) -> None:
        layer, held = self.chosen_result()
        folder, case, overwrite = self.folder.path, self.case.text().strip() or held.case, self.replace.isChecked()
        if folder is None:
            raise InputError("Choose the folder to save the result in.")
        folder = folder.resolve()
        if not overwrite and (folder, case) != (held.folder, held.case) and record_path(folder, case).exists():
            raise InputError(f"{folder} already holds another result as {case!r}; rename the case, or tick Replace.")
        labels = view.turned_back(np.array(layer.data), held.result.grid)

        def write() -> Segmentation:
            result = edited(held.result, labels, held.patches)
            probseg.save(result, folder, case, overwrite=overwrite)
            return result

        # Cancelling could not tell the user whether the files were replaced.
        self.job.start("Saving", write, partial(self._saved, layer, held, folder, case), cancellable=False)

    def _saved(self, layer: Labels, held: Held, folder: Path, case: str, result: Segmentation) -> None:
        layers.follow_probabilities(self.viewer.layers, held.result, result)
        later = layer.metadata[layers.KEY].patches[len(held.patches) :]
        layers.remember(layer, result=result, folder=folder, case=case, patches=later)
        layer.features = layers.name_table(result.labels.names)
        self.on_result()
        show_info(f"Saved {case} in {folder}" + (", as edited." if result.provenance.get("edited") else "."))
