"""Seeded damage to valid files. As a script, it runs under a 1 GB cap and fails on anything but a clear refusal.

python -m tests.io.mutation ROUNDS FILE...
"""

import gzip
import resource
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import probseg
from probseg import InputError, io

WORDS = [
    b"\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"\0\0\xc0\x7f",
    b"\xff\x7f",
    b"99999",
    b"-1",
    b"nan",
    b"\n",
]


def mutated(content, rng):
    """Cut, overwritten, shortened or lengthened, most often in the header; gzip also from the inside."""
    if content.startswith(b"\x1f\x8b") and rng.random() < 0.7:
        return gzip.compress(mutated(gzip.decompress(content), rng), 1)
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(min(len(content), rng.choice([128, 600, 3000, len(content)])) + 1)
        word = WORDS[rng.integers(len(WORDS))] if rng.random() < 0.5 else rng.bytes(1)
        content[at : at + rng.choice([len(word), 0, 3, len(content)], p=[0.8, 0.07, 0.07, 0.06])] = word
    return bytes(content)


def read(path, like):
    if path.suffix == ".model":
        return io.read_model(path, "test", 1)
    if path.suffix in (".csv", ".toml"):
        return io.read_table(path) if path.suffix == ".csv" else io.read_settings(path)
    return io.describe(probseg.load_labels(path, like) if like else io.load_as_stored(path))


def survey(source, rounds, folder):
    """How many mutants of `source` were refused. A file named `on-...` is read as labels of the series beside it."""
    like = probseg.load(source.parent / "series") if source.name.startswith("on-") else None
    path, content, refused = folder / source.name, source.read_bytes(), 0
    for partner in io.source_files(source):
        shutil.copyfile(partner, folder / partner.name)
    for seed in range(rounds):
        path.write_bytes(mutated(content, np.random.default_rng(seed)))
        try:
            read(path, like)
        except InputError as error:
            assert path.stem in str(error) and "\n" not in str(error), (source, seed, error)
            refused += 1
        except Exception as error:
            raise AssertionError((source, seed)) from error
    return refused


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    warnings.simplefilter("ignore", probseg.ProbsegWarning)
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[2:]:
            print(survey(Path(name), int(sys.argv[1]), Path(scratch)), name, flush=True)  # noqa: T201
