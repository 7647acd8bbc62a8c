"""The controls that the panels share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from napari.layers import Layer
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from probseg.errors import InputError
from probseg.options import Options, choices_of


class _Box(QComboBox):
    """A drop-down list that long names do not widen."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)


class LayerChoice(_Box):
    """One of the viewer's layers that `suits`. An `optional` choice starts at none, another at the newest."""

    def __init__(self, layers: Any, what: str, suits: Callable[[Layer], Any], optional: bool = False) -> None:
        super().__init__()
        self._layers, self._what, self._suits, self._optional = layers, what, suits, optional
        self.listed: list[Layer | None] = []
        for event in (layers.events.inserted, layers.events.removed, layers.events.renamed):
            event.connect(self._list)
        self._list()

    def _list(self) -> None:
        chosen = self.layer
        listed = [None] * self._optional + [layer for layer in reversed(self._layers) if self._suits(layer)]
        self.blockSignals(True)
        self.listed = listed
        self.clear()
        self.addItems(["none" if layer is None else layer.name for layer in listed])
        self.setCurrentIndex(listed.index(chosen) if chosen in listed else 0)
        self.blockSignals(False)
        if self.layer is not chosen:
            self.currentIndexChanged.emit(self.currentIndex())

    @property
    def layer(self) -> Layer | None:
        return self.listed[self.currentIndex()] if self.listed else None

    def choose(self, layer: Layer | None) -> None:
        self.setCurrentIndex(self.listed.index(layer))

    def required(self) -> Layer:
        if self.layer is None:
            raise InputError(f"No layer is chosen as the {self._what}; open or make one, and choose it.")
        return self.layer


class PathChoice(QWidget):
    """A path to type or to browse for."""

    def __init__(self, hint: str, folder: bool = False) -> None:
        super().__init__()
        self.text, self._folder, browse = QLineEdit(), folder, QPushButton("…")
        self.text.setPlaceholderText(hint)
        browse.clicked.connect(self._browse)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.text)
        row.addWidget(browse)

    def _browse(self) -> None:
        chosen = QFileDialog.getExistingDirectory(self) if self._folder else QFileDialog.getOpenFileName(self)[0]
        self.text.setText(chosen or self.text.text())

    @property
    def path(self) -> Path | None:
        return Path(text).expanduser() if (text := self.text.text().strip()) else None


class Brush(_Box):
    """The class to paint with, by name."""

    def offer(self, names: Mapping[int, str]) -> None:
        if names == {self.itemData(index): self.itemText(index) for index in range(self.count())}:
            return
        chosen = self.currentData()
        self.clear()
        for value, name in names.items():
            self.addItem(name, value)
        self.setCurrentIndex(max(self.findData(chosen), 0))


def _takes_many(annotation: Any) -> bool:
    return get_origin(annotation) is tuple or any(map(_takes_many, get_args(annotation)))


class OptionsForm(QWidget):
    """A control for each field of an `Options` class. Only what the user sets is passed on, as on the command line."""

    def __init__(self, options: type[Options], hidden: tuple[str, ...] = (), **given: str) -> None:
        super().__init__()
        self._options, self.unfolded, body = options, QCheckBox("Show options"), QWidget()
        body.hide()
        self.unfolded.toggled.connect(body.setVisible)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.unfolded)
        column.addWidget(body)
        self.controls: dict[str, QComboBox | QLineEdit] = {}
        form = QFormLayout(body)
        form.setContentsMargins(0, 0, 0, 0)
        for name, field in options.model_fields.items():
            if name in hidden:
                continue
            default = "on" if field.default is True else "off" if field.default is False else field.default
            hint = "(default)" if default is None or isinstance(default, tuple) else f"({default})"
            control: QComboBox | QLineEdit
            if choices := ["on", "off"] if field.annotation is bool else choices_of(field.annotation):
                control = _Box()
                control.addItems([hint, *choices])
            else:
                control = QLineEdit(given.get(name, ""))
                control.setPlaceholderText(hint)
            control.setToolTip(field.description or "")
            self.controls[name] = control
            form.addRow(name.replace("_", " "), control)

    def values(self) -> dict[str, Any]:
        """What was set, converted and checked by the class."""
        given: dict[str, Any] = {}
        for name, control in self.controls.items():
            if isinstance(control, QComboBox):
                text = control.currentText() if control.currentIndex() else ""
            else:
                text = control.text().strip()
            if text:
                many = _takes_many(self._options.model_fields[name].annotation)
                given[name] = text.replace(",", " ").split() if many else text
        parsed = self._options.parse(given)
        return {name: getattr(parsed, name) for name in given}
