"""The command line. It parses and prints, and holds no logic of its own."""

from probseg.cli.entry import main

__all__ = ["main"]
