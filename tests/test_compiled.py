import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from numba.extending import is_jitted

import probseg

PROGRAM = """
from probseg.compiled import kernel

@kernel
def double(value):
    return 2 * value

print(double(21), len(double.stats.cache_misses))
"""


def test_processes_that_start_together_compile_once(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, tmp_path / "program.py"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    started = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) for _ in range(3)]
    assert sorted(process.communicate()[0].strip() for process in started) == ["42 0", "42 0", "42 1"]


def test_a_change_in_an_imported_kernel_is_compiled_in(tmp_path):
    (tmp_path / "package").mkdir()
    header = "from probseg.compiled import kernel\n"
    outer = "from package.inner import number\n@kernel\ndef outer():\n    return number()\nprint(outer())\n"
    (tmp_path / "package/outer.py").write_text(header + outer)
    for number in ("1", "22"):
        (tmp_path / "package/inner.py").write_text(f"{header}@kernel\ndef number():\n    return {number}\n")
        command = [sys.executable, "-c", "import package.outer"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == number


def test_kernels_call_only_kernels_of_their_own_package():
    """The cache notices a change in no others."""
    root, calls = Path(probseg.__file__).parent, set()
    for file in root.rglob("*.py"):
        if "from probseg.compiled import" in file.read_text("utf-8"):
            names = vars(import_module(".".join(file.relative_to(root.parent).with_suffix("").parts)))
            for caller in (value.py_func for value in names.values() if is_jitted(value)):
                used = map(caller.__globals__.get, caller.__code__.co_names)
                calls |= {(caller.__module__, callee.py_func.__module__) for callee in used if is_jitted(callee)}
    assert calls
    assert [pair for pair in calls if len({name.rpartition(".")[0] for name in pair}) > 1] == []
