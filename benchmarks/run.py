"""Run the benchmarks that the docs quote, and write their tables into the docs.

    python benchmarks/run.py [WORD...]     only the benchmarks whose command has all of these words

A page marks a table with `<!-- benchmark: SCRIPT ARGUMENT... -->` before it and `<!-- end -->` after it.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
BLOCK = re.compile(r"(<!-- benchmark: ([^\n]+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def main(words):
    failed = []
    for page in sorted((HERE.parent / "docs").glob("*.md")):
        for block in BLOCK.finditer(page.read_text("utf-8")):
            opening, command, closing = block.groups()
            if not all(word in command for word in words):
                continue
            print(f"{page.name}: {command}", flush=True)
            script, *arguments = shlex.split(command)
            done = subprocess.run([sys.executable, HERE / script, *arguments], stdout=subprocess.PIPE, text=True)
            if done.returncode:
                failed.append(command)
            else:
                fresh = f"{opening}\n{done.stdout.strip()}\n\n{closing}"
                page.write_text(page.read_text("utf-8").replace(block[0], fresh), "utf-8")
    return f"These failed, and their tables are as they were: {'; '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
