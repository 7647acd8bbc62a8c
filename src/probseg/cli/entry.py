"""Choosing a command. Only the chosen one is imported, so help is instant."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, NoReturn

from probseg.errors import InputError, ProbsegError
from probseg.version import __version__

COMMANDS = {
    "demo": ("demo:DEMO", "Run all three methods on built-in examples."),
    "brain segment": ("brain:SEGMENT", "Segment brain MR into grey matter, white matter and CSF."),
    "brain atlas": ("brain_atlas:ATLAS", "Learn an atlas from your own labelled scans."),
    "texture maps": ("texture:MAPS", "Compute Haralick features at every voxel."),
    "texture features": ("texture:FEATURES", "Compute Haralick features of each region, as a table."),
    "texture train": ("texture_model:TRAIN", "Train a model of organs or tumours on labelled scans."),
    "texture predict": ("texture_model:PREDICT", "Segment scans with a trained model."),
    "texture validate": ("texture_model:VALIDATE", "Cross-validate a model, with and without texture."),
    "texture search": ("texture_model:SEARCH", "Rank small regions of unusual texture inside an organ."),
    "skin segment": ("skin:SEGMENT", "Segment and measure skin lesions in photographs."),
    "skin train": ("skin:TRAIN", "Train a skin model on your own photographs and masks."),
    "walk": ("walk:WALK", "Segment any image from seeds, by the random walker."),
    "fuse": ("fuse:FUSE", "Merge several results by Bayes' rule."),
    "evaluate": ("evaluate:EVALUATE", "Score results against the truth."),
    "info": ("files:INFO", "Show an image's geometry and values."),
    "convert": ("files:CONVERT", "Write an image or labels in another format."),
}


class Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **details: Any) -> None:
        super().__init__(*arguments, **details)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # before Python 3.14, -2e-3 would be taken for a flag

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see `{self.prog} --help`.")


def _overview(names: Sequence[str]) -> str:
    return "\n".join(
        [
            "usage: probseg COMMAND [--help] ...\n",
            "Probabilistic medical image segmentation on an ordinary CPU. For research, not diagnosis.\n",
            *(f"  {name:18}{COMMANDS[name][1]}" for name in names),
            "\nExit status: 0 done; 1 a fit failed, or some of many cases did; 2 bad input.",
        ]
    )


def _dispatch(words: Sequence[str]) -> int:
    for name, (target, summary) in COMMANDS.items():
        if list(words[: len(name.split())]) == name.split():
            parser = Parser(
                f"probseg {name}", description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
            )
            return resolve_name(f"probseg.cli.{target}").execute(name, parser, words[len(name.split()) :])
    group = [name for name in COMMANDS if words and name.startswith(f"{words[0]} ")]
    rest = list(words[1:] if group else words)
    if rest not in ([], ["-h"], ["--help"], ["help"], ["--version"]):
        raise InputError(
            f"There is no command {' '.join(words[: 1 + bool(group)])!r}; choose among {', '.join(group or COMMANDS)}."
        )
    print(f"probseg {__version__}" if rest == ["--version"] else _overview(group or list(COMMANDS)))
    return 0


def main(words: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Set PROBSEG_DEBUG=1 to see tracebacks."""
    for pool in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(pool, "1")  # probseg threads its own work, and libraries' pools would fight with it
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # class maps are mostly 0, and small pages leave that unused
    try:
        return _dispatch(sys.argv[1:] if words is None else words)
    except KeyboardInterrupt:
        print("probseg: interrupted. Nothing is half written, and a cohort resumes where it stopped.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if os.environ.get("PROBSEG_DEBUG"):
            raise
        if isinstance(error, ProbsegError):
            message = str(error)
        elif isinstance(error, MemoryError):
            message = "There is not enough memory for this input; crop it, or use a larger machine."
        else:
            message = f"Unexpected {type(error).__name__}: {error}. Run with PROBSEG_DEBUG=1 and report the traceback."
        print(f"probseg: error: {message}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
