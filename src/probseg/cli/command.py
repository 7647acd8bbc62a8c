"""What all commands share: settings files, threads, reading choices, workers and progress."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from probseg.cli.display import showing_progress
from probseg.cli.flags import add_flags, settings_for
from probseg.cluster import workers
from probseg.cohort.options import ClusterOptions
from probseg.io import ReadOptions, protecting, reading
from probseg.options import Options


class ThreadOptions(Options):
    threads: int | None = Field(
        None, ge=1, le=1024, description="Threads for each case (default: all the cores given)."
    )


@dataclass(frozen=True)
class Command:
    """`run` gets, as keywords, only the arguments and options that the user gave. It may return an exit status.

    Attributes:
        arguments: Adds the positional arguments and the flags for files, with `type=Path`.
        options: Classes whose fields become flags.
        work: "none" if it does not compute. For "cases", `run` is called inside `probseg.workers`, and for "cohort"
            it gets `jobs`, `scheduler` and `threads` to pass on.
    """

    run: Callable[..., int | None]
    arguments: Callable[[argparse.ArgumentParser], object]
    options: Sequence[type[Options]] = ()
    work: Literal["none", "one", "cases", "cohort"] = "one"

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        self.arguments(parser)
        for options in self.options:
            add_flags(parser, options)
        add_flags(parser.add_argument_group("files that hold several images"), ReadOptions)
        if self.work != "none":
            group = parser.add_argument_group("running")
            group.add_argument("--config", type=Path, metavar="FILE.toml", help="Take options from here; flags win.")
            add_flags(group, ThreadOptions)
            if self.work != "one":
                add_flags(group, ClusterOptions)

    def execute(self, name: str, parser: argparse.ArgumentParser, words: Sequence[str]) -> int:
        self.add_to(parser)
        if "" in words:  # as a path, an unset shell variable would mean the current folder
            parser.error("an argument is empty")
        values = vars(parser.parse_args(words))
        if config := values.pop("config", None):
            values = settings_for(parser, name, config) | values
        threads = ThreadOptions.take(values).threads
        given = [each for key, value in values.items() if key != "output" for each in _listed(value)]
        with ExitStack() as stack:
            stack.enter_context(showing_progress())
            stack.enter_context(reading(**dict(ReadOptions.take(values))))
            stack.enter_context(protecting(each for each in [config, *given] if isinstance(each, Path)))
            if self.work == "cohort":
                values["threads"] = threads
            else:
                stack.enter_context(workers(**dict(ClusterOptions.take(values)), threads=threads))
            return self.run(**values) or 0


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def add_output(
    parser: argparse.ArgumentParser, metavar: str = "DIR", text: str = "The folder for the results."
) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=metavar, help=text)


def add_file(parser: argparse.ArgumentParser, flag: str, text: str, metavar: str = "FILE", **details: Any) -> None:
    parser.add_argument(flag, type=Path, metavar=metavar, help=text, **details)


def add_cases(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "cases", "A table with the columns id, image and labels, and perhaps mask and group.", "CASES")


def add_names(parser: argparse.ArgumentParser) -> None:
    text = "Class names: a table with the columns index and name, or pairs such as 1=liver (default: labels.tsv)."
    parser.add_argument("--names", nargs="+", metavar="NAMES", help=text)
