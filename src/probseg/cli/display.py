"""Results on stdout; progress and warnings on stderr."""

import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from probseg import progress
from probseg.errors import ProbsegWarning

_bars: list[Any] = []


def say(message: str) -> None:
    """A line for the user that is not a result."""
    print(f"probseg: {message}", file=sys.stderr, flush=True)


def emit(text: str) -> None:
    """A result. Any progress bar is taken down first."""
    for bar in _bars:
        bar.stop()
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))  # a file's name may be in no encoding


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Aligned columns, which also split on white space unless a name has some."""
    columns = list(dict.fromkeys(name for row in rows for name in row))

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.4f}" if abs(value) < 100 else f"{value:.1f}"
        return "-" if value is None or value == "" else str(value)

    lines = [columns, *([cell(row.get(name)) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    emit("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def _log_lines(stage: str, done: int, total: int | None) -> None:
    """A log file gets a line for each tenth of a cohort, and no bars."""
    if stage == progress.CASES and total and total > 1 and done and done * 10 // total > (done - 1) * 10 // total:
        say(f"{done} of {total} cases")


def _progress_bars(stack: ExitStack) -> progress.Watcher:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    _bars.append(bars)
    stack.callback(_bars.clear)
    stack.callback(bars.stop)
    lines: dict[bool, tuple[str, Any]] = {}  # one line for the cohort, and one for the stage of a case

    def show(stage: str, done: int, total: int | None) -> None:
        bars.start()
        shown, line = lines.get(stage == progress.CASES, ("", None))
        if shown != stage:
            if line is not None:
                bars.remove_task(line)
            line = bars.add_task(stage, total=total)
            lines[stage == progress.CASES] = stage, line
        bars.update(line, completed=done, total=total)

    return show


class _Once(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            say(message)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the library's progress, notices and warnings, and keep other libraries' warnings away."""
    log, handler = logging.getLogger("probseg"), _Once()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        warnings.simplefilter("always", ProbsegWarning)
        warnings.showwarning = lambda message, *_: log.warning("warning: %s", message)
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        stack.enter_context(progress.watch(_progress_bars(stack) if sys.stderr.isatty() else _log_lines))
        yield
