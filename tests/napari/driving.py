"""Doing what a user does in the viewer. The benchmark does it too."""

import os
import subprocess
import time

import numpy as np


def start_display():
    """Xvfb on a free display, and its name. It ends when its last client does."""
    reading, writing = os.pipe()
    command = ["Xvfb", "-displayfd", str(writing), "-screen", "0", "1400x1000x24", "-nolisten", "tcp", "-terminate"]
    server = subprocess.Popen(command, pass_fds=[writing], stderr=subprocess.DEVNULL)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        return server, f":{pipe.readline().strip()}"


def settle(panel=None):
    """Handle events until the panel's job is over."""
    from qtpy.QtWidgets import QApplication

    QApplication.processEvents()
    deadline = time.monotonic() + 900
    while panel and panel.job.busy:
        assert time.monotonic() < deadline, "the job hangs"
        time.sleep(0.005)
        QApplication.processEvents()


def clear(viewer):
    """napari flushes OpenGL commands when a layer goes, which can crash unless the canvas's context is current."""
    viewer.window.remove_dock_widget("all")
    settle()
    _canvas(viewer).makeCurrent()
    viewer.layers.clear()
    settle()


def _canvas(viewer):
    return viewer.window._qt_viewer.canvas.native


def open_file(viewer, path):
    """The top layer of what was opened."""
    return viewer.open(str(path), plugin="probseg")[-1]


def open_panel(viewer, name):
    return viewer.window.add_plugin_dock_widget("probseg", name)[1]


def press(panel, button):
    panel.buttons[button].click()
    settle(panel)


def pick(box, text):
    box.setCurrentIndex([box.itemText(index) for index in range(box.count())].index(text))
    box.activated.emit(box.currentIndex())


def stroke(layer, start, end):
    """One drag of the brush, between two indices of the layer's array."""
    with layer.block_history():
        for point in np.linspace(start, end, int(np.abs(np.subtract(end, start)).max()) + 1):
            layer.paint(point, layer.selected_label)


def drag_mouse(viewer, start, end):
    """The same through Qt's mouse events, between two world positions in the plane on show."""
    from qtpy.QtCore import QPoint, Qt
    from qtpy.QtTest import QTest

    settle()
    canvas = _canvas(viewer)
    middle = np.array([canvas.height(), canvas.width()]) / 2
    pixels = (np.linspace(start, end, 4) - viewer.scene.camera.center[1:]) * viewer.scene.camera.zoom + middle
    points = [QPoint(round(x), round(y)) for y, x in pixels]
    QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=points[0])
    for point in points[1:]:
        QTest.mouseMove(canvas, point, 30)
        settle()
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=points[-1])


def press_undo_keys(viewer):
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    QTest.keyClick(_canvas(viewer), Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)


def save(panel, folder=None):
    if folder:
        panel.folder.text.setText(str(folder))
    press(panel, "Save")
