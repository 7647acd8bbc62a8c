"""The panels of the three methods."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QCheckBox, QFileDialog, QLineEdit

import probseg
from probseg.brain.options import BrainOptions
from probseg.errors import InputError
from probseg.io import Case, class_names
from probseg.napari import layers
from probseg.napari.controls import Brush, OptionsForm, PathChoice
from probseg.napari.jobs import noticed
from probseg.napari.panel import Panel
from probseg.skin.options import SegmentOptions
from probseg.space import LabelMap
from probseg.texture.model.options import PredictOptions, TrainOptions
from probseg.texture.options import MapOptions


class BrainPanel(Panel):
    """`probseg.brain.segment`."""

    def build(self) -> None:
        self.region, self.lesion = self.add_choice("mask"), self.add_choice("lesion")
        self.atlas, self.options = PathChoice("ICBM152", folder=True), OptionsForm(BrainOptions)
        self.form.addRow("atlas", self.atlas)
        self.form.addRow(self.options)
        self.add_button("Segment", self.run)

    def run(self) -> None:
        image = self.chosen_image()
        mask, lesion = self.chosen_labels(self.region, image), self.chosen_labels(self.lesion, image)
        arguments = {"mask": mask, "lesion": lesion, "atlas": self.atlas.path, **self.options.values()}
        self.segment("Segmenting", lambda: probseg.brain.segment(image, **arguments), image)


class SkinPanel(Panel):
    """`probseg.skin.segment`."""

    def build(self) -> None:
        self.seeds = self.add_choice("seeds")
        self.seeds.setToolTip("A labels layer with 1 on the lesion and 2 on the skin.")
        self.model, self.options = PathChoice("the shipped model"), OptionsForm(SegmentOptions)
        self.form.addRow("model", self.model)
        self.form.addRow(self.options)
        self.add_button("Segment", self.run)

    def run(self) -> None:
        image = self.chosen_image()
        arguments = {"model": self.model.path, "seeds": self.chosen_labels(self.seeds, image), **self.options.values()}
        self.segment("Segmenting", lambda: probseg.skin.segment(image, **arguments), image)


def _from_strokes(strokes: LabelMap, names: dict[int, str]) -> tuple[LabelMap, dict[str, Any]]:
    """Strokes as training labels, in which 0 is background, and the options that go with them."""
    values = np.unique(strokes.data[strokes.data != 0]).tolist()
    if layers.BACKGROUND not in values or len(values) < 2:
        raise InputError("Paint the background and at least one class; or, if all is labelled, untick the strokes box.")
    unknown = max(*values, *names) + 1
    data = strokes.data.clip(0).astype(np.min_scalar_type(unknown))
    data[strokes.data == 0] = unknown
    classes = [names.get(value, str(value)) for value in values if value > 0]
    return LabelMap(data, strokes.grid), {"unlabelled": unknown, "anywhere": classes}  # strokes outline no organ


class TexturePanel(Panel):
    """`probseg.texture.maps`, `train` and `predict`."""

    def build(self) -> None:
        self.region = self.add_choice("mask")
        self.add_heading("Maps")
        self.map_options = OptionsForm(MapOptions, features="contrast joint_entropy correlation")
        self.form.addRow(self.map_options)
        self.add_button("Compute maps", self.compute_maps)

        self.add_heading("Train")
        self.names, self.brush, self.sparse = QLineEdit(), Brush(), QCheckBox("Strokes only: 0 is unknown")
        self.names.setPlaceholderText("1=liver, 2=tumour")
        self.names.editingFinished.connect(lambda: noticed(self._offer_classes))
        self.brush.activated.connect(self._dip)
        self.sparse.setChecked(True)
        self.form.addRow("classes", self.names)
        self.add_button("New layer to paint", self.new_strokes)
        self.form.addRow("brush", self.brush)
        self.labels = self.add_choice("labels")
        self.train_options = OptionsForm(TrainOptions, hidden=("unlabelled",))
        self.form.addRow(self.sparse)
        self.form.addRow(self.train_options)
        self.add_button("Train and predict", self.train)
        self.add_button("Save model…", self.save_model)
        self._offer_classes()

        self.add_heading("Predict")
        self.trained: Any = None
        self.model, self.predict_options = PathChoice("the model trained here"), OptionsForm(PredictOptions)
        self.form.addRow("model", self.model)
        self.form.addRow(self.predict_options)
        self.add_button("Predict", self.predict)

    def compute_maps(self) -> None:
        image, over = self.chosen_image(), self.image.required()
        mask, options = self.chosen_labels(self.region, image), self.map_options.values()

        def compute() -> list[layers.LayerData]:
            return layers.image_layers(probseg.texture.maps(image, mask, **options), over.name, colormap="viridis")

        self.job.start("Computing maps", compute, partial(self.add_layers, over=over))

    def _class_names(self) -> dict[int, str]:
        return class_names((), self.names.text().strip())

    def _offer_classes(self) -> None:
        self.brush.offer({**(self._class_names() or {1: "1", 2: "2", 3: "3"}), layers.BACKGROUND: "background"})

    def _dip(self) -> None:
        if (layer := self.labels.layer) is not None:
            self.viewer.layers.selection.active, layer.mode = layer, "paint"
            noticed(partial(setattr, layer, "selected_label", self.brush.currentData()))

    def new_strokes(self) -> None:
        self._offer_classes()
        self.labels.choose(self.add_strokes(self.image.required(), self.chosen_image().grid, self._class_names()))
        self.sparse.setChecked(True)
        self._dip()

    def train(self) -> None:
        image, sparse = self.chosen_image(), self.sparse.isChecked()
        labels = layers.labels_of(self.labels.required(), self.image.required(), image.grid)
        names, mask = {**labels.names, **self._class_names()}, self.chosen_labels(self.region, image)
        options = self.train_options.values()

        def learn() -> Any:
            known, implied = _from_strokes(labels, names) if sparse else (LabelMap(labels.data, image.grid), {})
            return probseg.texture.train([Case("painted", image, known, mask)], names, **implied | options)

        def apply(model: Any) -> None:
            self.trained = model
            self.model.text.clear()
            self.predict()

        self.job.start("Training", learn, apply)

    def save_model(self) -> None:
        if self.trained is None:
            raise InputError("There is no model to save; train one first.")
        if path := QFileDialog.getSaveFileName(self, "Save the model", "texture.model")[0]:
            self.trained.save(path)

    def predict(self) -> None:
        image, model = self.chosen_image(), self.model.path or self.trained
        if model is None:
            raise InputError("There is no model; train one, or choose its file.")
        mask, options = self.chosen_labels(self.region, image), self.predict_options.values()
        self.segment("Predicting", lambda: probseg.texture.predict(image, model, mask, **options), image)
