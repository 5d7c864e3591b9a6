"""Running the command in this process."""

import io
import json
import math
import shlex
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from classtally.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(line: str) -> Outcome:
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(shlex.split(line))
    return Outcome(status, out.getvalue(), err.getvalue())


def metrics(line: str) -> dict:
    status, out, err = run(f"{line} --json --all")
    assert (status, err) == (0, "")
    return json.loads(out)


def refusal(line: str) -> str:
    """The one line of a command that exits with 2, having printed and written nothing else."""
    before = set(Path().iterdir())
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1), err
    assert set(Path().iterdir()) == before
    return err.removeprefix("classtally: ").rstrip()


def expected(tally, *batch, **keywords) -> dict:
    """What `metrics` should give, from the library."""
    if batch:
        tally.update(*batch, **keywords)
    values = tally.compute().to_dict(per_class=True)
    return {key: None if math.isnan(value) else value for key, value in values.items()}


def write(name: str, content: str | bytes) -> str:
    """Write a file exactly so, and return its name for a command line."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return shlex.quote(f"./{name}" if name.startswith("-") else name)
