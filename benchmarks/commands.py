"""Start-up, and every command and function at three sizes: `python benchmarks/commands.py startup|jobs [FAMILY...]`."""

import gc
import io
import os
import sys
from contextlib import chdir, redirect_stdout
from importlib import import_module
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from warnings import catch_warnings

import baselines
import cv2
import numpy as np
import SimpleITK
from measure import PROBSEG, call_cost, cpu_time, print_table, run
from threadpoolctl import threadpool_limits
from workloads import FAMILIES

import probseg
from probseg.cli.entry import COMMANDS

SMALL, LARGE, TENFOLD = SIZES = range(3)


def least(*command):
    return min((run(*command) for _ in range(5)), key=lambda cost: cost.cpu)


def startup():
    costs = {"`import numpy`": least(sys.executable, "-c", "import numpy")}
    costs |= {f"`probseg {words}`": least(*PROBSEG, *words.split()) for words in ("--help", "brain segment --help")}
    os.environ["NUMBA_CACHE_DIR"] = str(Path("cache").resolve())
    for title, folder in ("The first `probseg demo`, which compiles", "first"), ("The next", "next"):
        costs[title] = run(*PROBSEG, "demo", "-o", folder)
    numpy = costs["`import numpy`"].cpu
    rows = [[title, cost.cpu, round(cost.peak_mb), f"{cost.cpu / numpy:.1f}"] for title, cost in costs.items()]
    print_table(["", "CPU seconds", "Peak MB", "Times `import numpy`"], rows)


def public_name(function):
    for package in ("", "brain.", "texture.", "skin.", "io.", "cohort."):
        if getattr(import_module(f"probseg.{package}".rstrip(".")), function.__name__, None) is function:
            return package + function.__name__
    raise ValueError(f"{function} is not public.")


def measure_job(job, size, commands, functions, start):
    """Enter the job's costs under its names, and at the large size its baseline's."""
    if size == LARGE:
        with redirect_stdout(io.StringIO()):
            baseline, outputs = call_cost(job.baseline)
    if job.call:
        if size == SMALL:
            job.call()  # imports and compiles
        entry = functions.setdefault(public_name(job.call.func), {})
        entry[size] = call_cost(job.call)[0]
        if size == LARGE:
            entry["baseline"] = job.against, baseline.cpu
    if job.command:
        name = next(name for name in COMMANDS if job.command.startswith(name))
        entry = commands.setdefault(name, {})
        entry[size] = run(*PROBSEG, *job.command.split(), *["--threads=1"] * (name != "info"))
        if size == LARGE:
            writing, _ = cpu_time(lambda: baselines.write(outputs or [], "baseline.nii.gz"))
            entry["baseline"] = job.against, start + baseline.cpu + writing


def rounded(value):
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def print_ranked(title, entries):
    rows = []
    for name, entry in entries.items():
        against, seconds = entry["baseline"]
        costs = [f"{rounded(cost.cpu)} / {cost.peak_mb:.0f}" if cost else "" for cost in map(entry.get, SIZES)]
        growth = f"{entry[TENFOLD].cpu / entry[LARGE].cpu / 10:.2f}" if TENFOLD in entry else ""
        rows.append([f"`{name}`", rounded(entry[LARGE].cpu / seconds), against, *costs, growth])
    header = [title, "Gap", "Baseline", "Small", "Large", "Ten times", "Growth"]
    print_table(header, sorted(rows, key=lambda row: -float(row[1])))


def jobs(*families):
    commands, functions, start = {}, {}, least(sys.executable, "-c", "import nibabel").cpu
    gc.freeze()  # or every collection during a job would search all of the peers' modules
    cv2.setNumThreads(1)
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with probseg.threads(1), threadpool_limits(1), catch_warnings(action="ignore"):
        for family, size in product(families or FAMILIES, SIZES):
            with TemporaryDirectory(dir=Path.cwd()) as folder, chdir(folder):
                for job in FAMILIES[family](size):
                    measure_job(job, size, commands, functions, start)
    print_ranked("Command", commands)
    print_ranked("Function", functions)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        {"startup": startup, "jobs": jobs}[sys.argv[1]](*sys.argv[2:])
