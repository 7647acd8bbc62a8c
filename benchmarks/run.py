"""Run the benchmarks that the docs quote, and write their tables into the docs.

    python benchmarks/run.py [WORD...]     only the benchmarks whose command has all of these words

A page marks a table with `<!-- benchmark: SCRIPT ARGUMENT... -->` before it and `<!-- end -->` after it.
"""

import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BLOCK = re.compile(r"(<!-- benchmark: ([^\n]+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def main(words):
    ran, failed = 0, []
    for page in sorted((HERE.parent / "docs").glob("*.md")):
        for block in BLOCK.finditer(page.read_text("utf-8")):
            opening, command, closing = block.groups()
            if not all(word in command for word in words):
                continue
            ran += 1
            print(f"{page.name}: {command}", flush=True)
            script, *arguments = shlex.split(command)
            start = time.perf_counter()
            done = subprocess.run([sys.executable, HERE / script, *arguments], stdout=subprocess.PIPE, text=True)
            print(f"    {'FAILED in' if done.returncode else 'took'} {time.perf_counter() - start:.0f} s", flush=True)
            if done.returncode:
                failed.append(command)
            else:
                fresh = f"{opening}\n{done.stdout.strip()}\n\n{closing}"
                page.write_text(page.read_text("utf-8").replace(block[0], fresh), "utf-8")
    if not ran:
        return f"No benchmark's command has the words {' '.join(words)}."
    return f"These failed, and their tables are as they were: {'; '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
