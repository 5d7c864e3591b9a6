"""The package as users get it: built, installed away from the checkout, and read-only."""

import shutil
import subprocess

import pytest
from support.running import ROOT, blocks, run_python

EXAMPLE, TABLE = blocks("README.md", "python")[0], blocks("README.md", "text")[0]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]:
        subprocess.run([*git, *command], cwd=folder, check=True, capture_output=True)
    return folder


def install(source, folder):
    site = folder / "site"
    options = "--no-deps", "--upgrade", "--target", site
    run_python("-m", "pip", "install", *options, source, folder=folder)
    return site


def check_example(site, **environment):
    code = f"{EXAMPLE}print(ct.__file__)"
    printed = run_python("-c", code, folder=site.parent, PYTHONPATH=str(site), **environment)
    assert printed == f"{TABLE}{site}/classtally/__init__.py\n"


def test_a_git_url_installs_and_runs(repository, tmp_path):
    site = install(f"git+{repository.as_uri()}", tmp_path)
    check_example(site, NUMBA_CACHE_DIR="")
    assert list(site.rglob("*.kernel")), "compiled kernels are cached"


def test_a_wheel_runs_with_nowhere_to_write(repository, tmp_path):
    run_python("-m", "build", "--outdir", tmp_path, repository, folder=tmp_path)
    site = install(*tmp_path.glob("*.whl"), tmp_path)
    for shipped in (
        "classtally/py.typed",
        "classtally/report/page/assets/index.html",
        "bin/classtally",
    ):
        assert (site / shipped).is_file()
    # File modes do not bind root, but nobody can write into a folder that is a file.
    for cache in list(site.rglob("__pycache__")):
        shutil.rmtree(cache)
        cache.touch()
    check_example(site, HOME="/dev/null", XDG_CACHE_HOME="/dev/null", NUMBA_CACHE_DIR="")
    assert not list(site.rglob("*.kernel"))


def test_a_wheel_installed_over_an_older_one_runs_no_old_kernel(repository, tmp_path):
    # The second batch is checked by a kernel that calls the faulty one from another file.
    code = """
import numpy as np, classtally as ct
tally = ct.Binary()
for score in 0.5, 7.0:
    try:
        tally.update(np.array([1]), np.array([score]))
    except ct.InputError:
        pass
print(tally.count)
"""
    older = shutil.copytree(repository, tmp_path / "older")
    scores = older / "src/classtally/inputs/scores.py"
    scores.write_text(scores.read_text().replace("if not inside:", "if False:"))
    counts = []
    for source in older, repository:
        site = install(source, tmp_path)
        # pip clears a target folder, but leaves the cache of an ordinary install in place.
        environment = {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        counts.append(run_python("-c", code, folder=tmp_path, **environment))
    assert counts == ["2\n", "1\n"]
