"""What every benchmark needs: the data's place, CPU time and memory, and Markdown tables."""

import ctypes
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("PROBSEG_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")).resolve()
PROBSEG = [sys.executable, "-m", "probseg"]
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"], "1"
)

# A child's peak memory starts at that of the process it was forked from, so a small process starts the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{usage.ru_utime + usage.ru_stime} {time.perf_counter() - start} {usage.ru_maxrss / 1024}")
sys.exit(code)
"""


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    peak_mb: float
    stdout: str = ""


def run(*command):
    """The cost of a whole process on Linux, with numerical libraries held to one thread."""
    launched = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    environment = os.environ | ONE_THREAD | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    done = subprocess.run(launched, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    stdout, _, figures = done.stdout.rstrip().rpartition("\n")
    return Cost(*map(float, figures.split()), stdout)


def cpu_time(function, repeats=1):
    """The least CPU seconds that a call took, and what it returned."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        value = function()
        times.append(time.process_time() - start)
    return min(times), value


def _memory_mb(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def call_cost(function):
    """The cost of a call in this process, on Linux, and what it returned. Its memory is the most that it added."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    before, start = _memory_mb("VmRSS"), time.perf_counter()
    cpu, value = cpu_time(function)
    wall, added = time.perf_counter() - start, _memory_mb("VmHWM") - before
    if cpu < 0.2:  # one pass of the garbage collector would swamp it
        cpu = min(cpu, cpu_time(function, 2)[0])
    return Cost(cpu, wall, added), value


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    print(flush=True)
