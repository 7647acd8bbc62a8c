"""Each peer runs in an environment of its own, made on first use from `peers/<name>.txt`.

python benchmarks/environments.py     make them all now
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = Path(os.environ.get("PROBSEG_PEERS", HERE / ".peers")).resolve()


def peer(name):
    """The peer's interpreter. Each line of its file is one `pip install`; `# python3.12` asks for that Python."""
    recipe = (HERE / "peers" / f"{name}.txt").read_text()
    python, made_from = FOLDER / name / "bin" / "python", FOLDER / name / "recipe.txt"
    if not made_from.exists() or made_from.read_text() != recipe:
        lines = recipe.splitlines()
        wanted = next((line[2:] for line in lines if line.startswith("# python3")), sys.executable)
        print(f"Making the environment of {name} with {wanted}", file=sys.stderr)
        subprocess.run([wanted, "-m", "venv", "--clear", FOLDER / name], check=True)
        for words in filter(None, (shlex.split(line, comments=True) for line in lines)):
            subprocess.run([python, "-m", "pip", "install", "--quiet", *words], check=True, stdout=sys.stderr)
        made_from.write_text(recipe)
    return python


if __name__ == "__main__":
    for file in sorted((HERE / "peers").glob("*.txt")):
        peer(file.stem)
