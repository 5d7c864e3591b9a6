"""The command as a process: the manual's examples, a terminal, and missing extras."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support.command import refusal, run, write

import classtally as ct
from classtally.cli.main import main

MANUAL = (Path(__file__).parents[2] / "docs" / "command.md").read_text()
COMMAND = [sys.executable, "-m", "classtally"]
SCORE = ["score", "rows.csv", "--labels", "y", "--scores", "p"]


@pytest.mark.slow
def test_the_manuals_examples():
    examples = "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL))
    # The shell writes the files and expands each command, which is quicker to carry out here.
    record = """classtally() { printf "'%s' " "$@" >> commands; echo >> commands; }"""
    subprocess.run(["sh", "-ec", f"{record}\n{examples}"], check=True)
    outcomes = [run(line) for line in Path("commands").read_text().splitlines()]
    assert {(status, err) for status, _, err in outcomes} == {(0, "")}
    assert outcomes[0].out == re.search(r"```text\n(.*?)```", MANUAL, re.DOTALL)[1]
    (values,) = (json.loads(out) for _, out, _ in outcomes if out.startswith("{"))
    assert values["recall/macro"] == pytest.approx(2 / 3)
    assert ct.load("week.tally").count == 9


@pytest.mark.parametrize("command", ["score", "merge", "report", "compare", "serve"])
def test_the_manual_has_every_option(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help", "--output"}
    assert options
    assert not {option for option in options if option not in MANUAL}


@pytest.mark.slow
def test_progress_shows_on_a_terminal_and_is_erased():
    write("rows.csv", "y,p\n1,0.9\n0,0.2\n")
    screen, terminal = pty.openpty()
    done = subprocess.run([*COMMAND, *SCORE, "--json"], stdout=subprocess.PIPE, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal with an error.
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert shown == b"\r\x1b[K2 rows; file 1 of 1, rows.csv\r\x1b[K"
    assert json.loads(done.stdout)["roc_auc"] == 1


@pytest.mark.slow
def test_a_closed_pipe_and_a_plain_console_give_no_traceback():
    write("rows.csv", "y,p\n猫,犬\n")
    line = [*COMMAND, "score", "rows.csv", "--labels", "y", "--predictions", "p"]
    done = subprocess.run(line, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr, b"\\u732b" in done.stdout) == (0, b"", True)
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_missing_extra_says_what_to_install(monkeypatch):
    ct.Binary().save("a")
    for name in "classtally.cli.scoring", "classtally.cli.files.engine", "matplotlib.figure":
        monkeypatch.delitem(sys.modules, name, raising=False)
    for name in "duckdb", "matplotlib", "plotly":
        monkeypatch.setitem(sys.modules, name, None)
    assert refusal(" ".join(SCORE)).endswith('pip install ".[cli]"')
    assert refusal("report a --plot a.png").endswith('pip install ".[plot]"')
    assert refusal("report a --html a.html").endswith('pip install ".[html]"')
    assert run("report a").status == 0
