"""The random walker's panel: correcting any result stroke by stroke, and segmenting from seeds."""

from collections import deque
from functools import partial

import numpy as np
from napari.layers import Labels

import probseg
from probseg.cohort.correcting import Patch, stroke_patch
from probseg.errors import InputError
from probseg.napari import layers, view
from probseg.napari.controls import Brush, OptionsForm
from probseg.napari.jobs import noticed
from probseg.napari.panel import Panel
from probseg.walker.options import CorrectOptions, WalkOptions


class WalkerPanel(Panel):
    """Each stroke leaves the strokes layer when the button is released, and waits its turn to be spread."""

    def build(self) -> None:
        self.strokes: Labels | None = None
        self._target: Labels | None = None
        self._waiting: deque[tuple[Labels, np.ndarray]] = deque()
        self.add_heading("Correct the result")
        self.brush, self.options = Brush(), OptionsForm(CorrectOptions)
        self.brush.activated.connect(lambda: noticed(self.paint))
        self.form.addRow("result", self.result)
        self.form.addRow("brush", self.brush)
        self.form.addRow(self.options)
        self.add_button("Paint strokes", self.paint)
        self.add_button("Undo", self.undo)

        self.add_heading("Segment from seeds")
        self.add_button("New layer to paint", self.new_seeds)
        self.seeds, self.region = self.add_choice("seeds"), self.add_choice("mask")
        self.walk_options = OptionsForm(WalkOptions, hidden=("prior_weight",))
        self.form.addRow(self.walk_options)
        self.add_button("Segment", self.walk)

    def on_result(self) -> None:
        super().on_result()
        held = self.result.layer and layers.held_by(self.result.layer)
        names = {value: name for value, name in held.result.labels.names.items() if value} if held else {}
        new = max(names, default=0) + 1
        self.brush.offer({**names, layers.BACKGROUND: "background", new: f"new class {new}"} if held else {})

    def on_busy(self, busy: bool) -> None:
        super().on_busy(busy)
        if not busy and self._waiting and not noticed(self._spread_next):
            self._waiting.clear()

    def paint(self) -> None:
        """Put an empty strokes layer over the result, or go back to the one that is there."""
        layer, held = self.chosen_result()
        if self.strokes not in self.viewer.layers or self._target is not layer:
            if self.strokes in self.viewer.layers:
                self.viewer.layers.remove(self.strokes)
            if (over := self.image.layer) is not None and over.ndim == 2 and over.data.shape[:2] == layer.data.shape:
                layer.scale, layer.translate, layer.units = over.scale, over.translate, over.units  # pixels against mm
            self.strokes, self._target = self.add_strokes(layer, held.result.grid, held.result.labels.names), layer
            self.strokes.events.paint.connect(self._take_stroke)
            self.strokes.bind_key("Control-Z", lambda _: noticed(self.undo))
        assert self.strokes is not None
        self.viewer.layers.selection.active = self.strokes
        self.strokes.mode, self.strokes.selected_label = "paint", self.brush.currentData()

    def undo(self) -> None:
        """Take back the last stroke, or the last thing painted on the result itself."""
        self.result.required().undo()

    def _take_stroke(self) -> None:
        assert self.strokes is not None
        self._waiting.append((self._target, self.strokes.data))
        self.strokes.data = np.zeros(self.strokes.data.shape, self.strokes.data.dtype)
        self.on_busy(self.job.busy)

    def _spread_next(self) -> None:
        layer, painted = self._waiting.popleft()
        if layer not in self.viewer.layers:
            raise InputError("The result that these strokes were for is closed; choose one and press Paint strokes.")
        self.result.choose(layer)
        held, options = self.chosen_result()[1], self.options.values()
        labels, strokes = (view.turned_back(data, held.result.grid) for data in (layer.data, painted))
        work = partial(stroke_patch, held.result, labels, held.patches, strokes, **options)
        self.job.start("Correcting", work, partial(self._show_patch, layer))

    @staticmethod
    def _show_patch(layer: Labels, patch: Patch) -> None:
        held = layer.metadata[layers.KEY]
        layers.remember(layer, patches=(*held.patches, patch))
        layer.data_setitem(view.view_indices(patch.voxels, held.result.grid), patch.labels, refresh=False)
        layer.refresh(extent=False)

    def new_seeds(self) -> None:
        self.seeds.choose(self.add_strokes(self.image.required(), self.chosen_image().grid, {}))
        self.seeds.required().name = "seeds"

    def walk(self) -> None:
        image = self.chosen_image()
        seeds = layers.labels_of(self.seeds.required(), self.image.required(), image.grid)
        arguments = {"mask": self.chosen_labels(self.region, image), **self.walk_options.values()}
        self.segment("Walking", lambda: probseg.random_walker(image, seeds, **arguments), image)
