"""A real viewer on a display of its own. Without napari, Xvfb or Qt's libraries, the tests that need it are skipped."""

import gc
import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

from tests.napari.driving import clear, start_display

PROBE = """
from qtpy.QtGui import QGuiApplication, QOpenGLContext
application = QGuiApplication([])
assert QOpenGLContext().create()
"""


@pytest.fixture(scope="session")
def _window(tmp_path_factory):
    if not importlib.util.find_spec("napari"):
        pytest.skip("napari is absent; install probseg[napari] to test the plugin")
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is absent; docs/napari.md lists what the viewer's tests need")
    home = str(tmp_path_factory.mktemp("napari"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "NAPARI_CONFIG": f"{home}/settings.yaml",
            "QT_QPA_PLATFORM": "xcb",
            "LP_NUM_THREADS": "1",
        }.items():
            patch.setenv(name, value)
        # Qt aborts the process that it cannot start in, so another one tries first.
        server, display = start_display()
        probe = subprocess.run(
            [sys.executable, "-c", PROBE], env=os.environ | {"DISPLAY": display}, capture_output=True
        )
        server.terminate()
        server.wait()
        if probe.returncode:
            pytest.skip("Qt's or OpenGL's system libraries are absent; docs/napari.md lists them")
        server, display = start_display()
        patch.setenv("DISPLAY", display)
        import napari

        viewer = napari.Viewer()
        viewer.window.resize(900, 700)
        gc.freeze()  # napari collects garbage whenever a layer goes
        yield viewer
        gc.unfreeze()
        viewer.close()
        server.returncode = 0  # Qt holds the display until this process ends, and Xvfb then ends by itself


@pytest.fixture
def notices(_window, monkeypatch):
    """What napari was given to tell the user, as (severity, text)."""
    from napari.utils.notifications import notification_manager

    given = []
    monkeypatch.setattr(notification_manager, "dispatch", lambda note: given.append((str(note.severity), note.message)))
    return given


@pytest.fixture
def viewer(_window, notices):
    """An empty viewer. A test must take from `notices` any error that it expects."""
    yield _window
    clear(_window)
    assert [text for severity, text in notices if severity == "error"] == []
