"""Work off the interface's thread: its progress, cancelling it, and its errors as notices."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from typing import Any

from napari.qt import get_qapp
from napari.utils.notifications import notification_manager, show_error, show_warning
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QHBoxLayout, QProgressBar, QPushButton, QWidget

from probseg import progress
from probseg.errors import ProbsegError, collect_warnings

POLL_MS = 15


class Cancelled(BaseException):
    """Not an `Exception`, so that no handler on the way takes it for a bad file."""


def noticed(action: Callable[[], Any]) -> bool:
    """Run `action`, with its warnings and errors as napari's notices, and say whether it succeeded."""
    try:
        with collect_warnings() as warnings:
            try:
                action()
            finally:
                for warning in warnings:
                    show_warning(warning)
    except ProbsegError as error:
        show_error(str(error))
    except Exception as error:  # a fault of the program, whose notice offers the traceback
        notification_manager.receive_error(type(error), error, error.__traceback__)
    else:
        return True
    return False


class JobBar(QWidget):
    """Runs one job at a time. The job only computes; layers change in `then`, on the interface's thread."""

    def __init__(self, on_busy: Callable[[bool], None]) -> None:
        super().__init__()
        self.bar, self.cancel_button = QProgressBar(), QPushButton("Cancel")
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.bar)
        row.addWidget(self.cancel_button)
        self._on_busy = on_busy
        self._job: tuple[Future[Any], Callable[[Any], Any]] | None = None
        self._stage: tuple[str, int, int | None] = ("", 0, None)
        self._stop, self._timer = Event(), QTimer(self)
        self._timer.timeout.connect(self._poll)
        self.cancel_button.clicked.connect(self.cancel)
        get_qapp().aboutToQuit.connect(self.cancel)
        self._show_idle()

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(self, title: str, work: Callable[[], Any], then: Callable[[Any], Any], cancellable: bool = True) -> None:
        self._stop.clear()
        self._stage = (title, 0, None)
        pool = ThreadPoolExecutor(1)
        self._job = pool.submit(self._run, work), then
        pool.shutdown(wait=False)
        self.cancel_button.setEnabled(cancellable)
        self._timer.start(POLL_MS)
        self._on_busy(True)

    def cancel(self) -> None:
        """The job ends at its next report of progress, and whatever it returns is dropped."""
        if self.cancel_button.isEnabled():
            self._stop.set()

    def _watch(self, stage: str, done: int, total: int | None) -> None:
        if self._stop.is_set():
            raise Cancelled
        self._stage = stage, done, total

    def _run(self, work: Callable[[], Any]) -> tuple[Any, list[str]]:
        with progress.watch(self._watch), collect_warnings() as warnings:
            return work(), warnings

    def _poll(self) -> None:
        assert self._job is not None
        future, then = self._job
        if not future.done():
            stage, done, total = self._stage
            self.bar.setRange(0, total or 1)
            self.bar.setValue(done if total else 0)
            self.bar.setFormat("Cancelling" if self._stop.is_set() else stage)
            return
        self._timer.stop()
        self._job = None
        self._show_idle()
        if not self._stop.is_set():
            noticed(lambda: self._deliver(future, then))
        self._on_busy(self.busy)

    @staticmethod
    def _deliver(future: Future[Any], then: Callable[[Any], Any]) -> None:
        value, warnings = future.result()
        for warning in warnings:
            show_warning(warning)
        then(value)

    def _show_idle(self) -> None:
        self.bar.setRange(0, 1)
        self.bar.setValue(0)
        self.bar.setFormat("Ready")
        self.cancel_button.setEnabled(False)
