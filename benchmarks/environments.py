"""Each peer runs in an environment of its own, made on first use from `peers/<name>.txt`."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = Path(os.environ.get("PROBSEG_PEERS", HERE / ".peers"))


def peer(name):
    """The peer's interpreter. Each line of its file is one `pip install`; `# python3.12` asks for that Python."""
    python = FOLDER / name / "bin" / "python"
    if not python.exists():
        lines = (HERE / "peers" / f"{name}.txt").read_text().splitlines()
        wanted = next((line[2:] for line in lines if line.startswith("# python3")), sys.executable)
        try:
            subprocess.run([wanted, "-m", "venv", FOLDER / name], check=True)
            for words in filter(None, (shlex.split(line, comments=True) for line in lines)):
                subprocess.run([python, "-m", "pip", "install", "--quiet", *words], check=True, stdout=sys.stderr)
        except BaseException:
            shutil.rmtree(FOLDER / name, ignore_errors=True)
            raise
    return python
