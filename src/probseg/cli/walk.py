"""`probseg walk`."""

import argparse

from probseg.cli.command import add_file
from probseg.cli.segmenting import segmenting


def _arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "--seeds", "Labels on the image's grid: positive for seeds, 0 to decide, negative to leave out.")
    add_file(parser, "--mask", "Walk only inside this mask.")
    add_file(parser, "--prior", "A result whose probabilities guide the walk.", "DIR")


WALK = segmenting("walk", _arguments)
