"""Runs an example, or the code of a page of the docs, as a user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
FRAMEWORK_PAGES = ["docs/distributed.md", "docs/gpu.md", "docs/training-loops.md"]

# Nothing that a test starts may listen beyond this machine, or look for models on the network.
LOCAL_ONLY = {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "HF_HUB_OFFLINE": "1",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_LOCAL_HOSTNAME": "localhost",
}


def run_example(name: str, folder: Path) -> str:
    """What it prints, with `folder` as its working directory."""
    return run_python(EXAMPLES / name, folder=folder)


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def check_page(page: str, folder: Path) -> None:
    """Its Python runs in order, without warnings, and prints each block of text that it shows."""
    code = "".join(blocks(page, "python"))
    assert code
    printed = run_python("-W", "error::UserWarning:__main__", "-c", code, folder=folder)
    for shown in blocks(page, "text"):
        assert shown in printed


def run_python(*arguments: str | Path, folder: Path, **environment: str) -> str:
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | LOCAL_ONLY | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
