"""Whatever state the cache of compiled kernels is in, a process gets today's code."""

import os
import subprocess
import sys

import pytest
from support.running import run_python

pytestmark = pytest.mark.slow  # Each test starts processes that compile.

INNER = """
from classtally.kernels import kernel
FACTOR, OFFSET = 2, 100

@kernel
def scaled(x):
    return FACTOR * x + 0
"""
OUTER = """
from classtally.kernels import kernel
from toy import inner
from toy.inner import scaled

@kernel
def answer(x):
    return scaled(x) + inner.OFFSET
"""
ASK = "from toy.outer import answer; print(answer(3), len(answer.stats.cache_hits))"


@pytest.fixture
def ask(tmp_path):
    """Gives the toy kernel's answer in a new process, and whether it came from the cache."""
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/inner.py").write_text(INNER)
    (tmp_path / "toy/outer.py").write_text(OUTER)

    def ask(before="pass"):
        code = f"{before}; {ASK}"
        answer, hits = run_python("-B", "-c", code, folder=tmp_path, NUMBA_CACHE_DIR="").split()
        return int(answer), hits == "1"

    return ask


def test_a_change_in_another_file_is_compiled(ask, tmp_path):
    assert [ask(), ask()] == [(106, False), (106, True)]
    for old, new, answer in ("+ 0", "+ 1", 107), ("= 2,", "= 5,", 115), ("100", "200", 206):
        (tmp_path / "toy/inner.py").write_text(INNER.replace(old, new))
        assert ask() == (answer, False)


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code_for_the_next(ask):
    upgrade = f"open('toy/inner.py', 'w').write({INNER.replace('+ 0', '+ 1')!r})"
    assert ask(f"import toy.outer; {upgrade}") == (106, False)
    assert ask() == (107, False)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9] + bytes(9)])
def test_a_damaged_file_is_compiled_again(ask, tmp_path, damage):
    ask()
    for path in tmp_path.rglob("*.kernel"):
        path.write_bytes(damage(path.read_bytes()))
    assert [ask(), ask()] == [(106, False), (106, True)]


def test_a_full_disk_only_costs_the_cache(ask, tmp_path):
    pytest.importorskip("resource")
    assert ask("from resource import *; setrlimit(RLIMIT_FSIZE, (100, 100))") == (106, False)
    assert not list((tmp_path / "toy/__pycache__").iterdir())


def test_eight_processes_start_together_on_an_empty_cache(tmp_path):
    code = """
import sys, numpy as np, classtally as ct
types = [(np.int64, np.float32), (np.bool_, np.float64)]
for label_type, score_type in types[:: int(sys.argv[1])]:
    tally = ct.Binary()
    for _ in range(2):
        tally.update(np.array([0, 1, 1, 0], label_type), np.array([0.2, 0.9, 0.4, 0.5], score_type))
    print(tally.compute().roc_auc().value, tally.compute().recall().value)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for count in 8, 2:  # The second round reads what the first left behind.
        processes = [
            subprocess.Popen(
                [sys.executable, "-c", code, str((-1) ** at)],
                env=environment,
                stdout=subprocess.PIPE,
                text=True,
            )
            for at in range(count)
        ]
        printed = [process.communicate(timeout=600)[0] for process in processes]
        assert printed == ["0.75 0.5\n" * 2] * count
    assert list(tmp_path.rglob("*.kernel"))
