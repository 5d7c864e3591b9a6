"""Rules for the source itself: packages keep to each other's public names, and explain them."""

import ast
import doctest
import importlib
import inspect
import re
import tomllib
from collections import defaultdict, namedtuple
from pathlib import Path

import pytest
from support.running import ROOT

import classtally as ct

SOURCE = Path(ct.__file__).parent
MODULES = {
    path.relative_to(SOURCE).as_posix(): path.read_text() for path in sorted(SOURCE.rglob("*.py"))
}
# Those of other libraries: named tuples', sys._getframe, os._exit and a numba dispatcher's cache.
NOT_OURS = {*dir(namedtuple("Empty", ())), "_getframe", "_exit", "_cache"}
LAYERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
HEIGHTS = {
    name: -depth
    for depth, layer in enumerate(LAYERS["contracts"][0]["layers"])
    for name in re.findall(r"\w+", layer)
}
BY_NAME = {"getattr", "setattr", "hasattr", "delattr", "attrgetter", "methodcaller"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in {"_", *NOT_OURS}


def package_of(path):
    return path.partition("/")[0] if "/" in path else ""


def members_of(node):
    """The names that a class defines in its body, or sets on `self`."""
    for each in node.body:
        targets = getattr(each, "targets", [getattr(each, "target", each)])
        for target in targets:
            if isinstance(target, ast.FunctionDef | ast.ClassDef):
                yield target.name
            elif isinstance(target, ast.Name | ast.Tuple):
                yield from (name.id for name in ast.walk(target) if isinstance(name, ast.Name))
    for each in ast.walk(node):
        if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store) and is_own(each):
            yield each.attr


def is_own(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def last_name(node):
    """What an expression is known by: "c" for `a.b.c`, `c()` or `c[0]`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "attr", getattr(node, "id", None))


def own_objects(tree, classes):
    """The names that stand for these classes in a module, by annotation, check or assignment."""
    types, kinds = {"Self", *classes}, defaultdict(set)
    for node in ast.walk(tree):
        if hint := getattr(node, "annotation", None) or getattr(node, "returns", None):
            name = getattr(node, "arg", None) or getattr(node, "name", None)
            kinds[name or last_name(node.target)].add(ast.unparse(hint).strip("'") in types)
    names = {"self", "cls", "super", *classes, *(n for n in kinds if kinds[n] == {True})}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and last_name(node.func) == "isinstance":
            names |= {last_name(node.args[0])} if last_name(node.args[1]) in classes else set()
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            is_copy = last_name(node.value) in ("copy", "__new__") and any(
                each in ast.unparse(node.value) for each in ("(self)", "(cls)")
            )
            if is_copy or last_name(node.value) in names:
                names |= {each for each in map(last_name, node.targets) if False not in kinds[each]}
    return names


def trespasses(modules):
    """Each use of a private name that is, or may be, another package's, as "path: name".

    If a lower layer has a member of the same name, it may be used only on an object that is plainly
    of the user's own package. To pass, annotate that object or rename the member.
    """
    trees = {path: ast.parse(text) for path, text in modules.items()}
    packages, owners, classes = {*map(package_of, trees)}, defaultdict(set), defaultdict(list)
    for path, tree in trees.items():
        for node in (each for each in ast.walk(tree) if isinstance(each, ast.ClassDef)):
            classes[node.name].append((package_of(path), node))
            for name in members_of(node):
                owners[name].add(package_of(path))

    def inherited(node, here):
        """The members that a class gets from other packages."""
        for base in node.bases:
            for there, parent in classes.get(last_name(base), ()):
                if parent is not node:
                    yield from members_of(parent) if there != here else ()
                    yield from inherited(parent, here)

    def foreign_names(path, tree):
        here = package_of(path)
        height = HEIGHTS.get(here or path.removesuffix(".py"), 1)
        below = {each for each in packages - {here} if not each or HEIGHTS[each] < height}
        ours = own_objects(tree, [name for name in classes if here in dict(classes[name])])
        for node in ast.walk(tree):
            for parts in imported(node, path):
                there = parts[0] if parts and parts[0] in packages else ""
                yield from parts if there != here else ()
            for holder, name in members_used(node):
                is_sure = here in owners[name] and (holder in ours or not owners[name] & below)
                yield from () if is_sure or holder == "self" else [name]
            if isinstance(node, ast.ClassDef):
                used = {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}
                yield from (used | {*members_of(node)}) & {*inherited(node, here)}

    found = {(path, name) for path, tree in trees.items() for name in foreign_names(path, tree)}
    return sorted(f"{path}: {name}" for path, name in found if is_private(name))


def imported(node, path):
    """Each dotted name below classtally that a statement imports, as a list."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        level = getattr(node, "level", 0)
        start = ["classtally", *path.split("/")][:-level] if level else []
        start += node.module.split(".") if getattr(node, "module", None) else []
        for alias in node.names:
            top, *parts = *start, *alias.name.split(".")
            if top == "classtally":
                yield parts


def members_used(node):
    """The object's name and the member's, of `a.b` or of `getattr(a, "b")`."""
    if isinstance(node, ast.Attribute):
        yield last_name(node.value), node.attr
    elif isinstance(node, ast.Call) and last_name(node) in BY_NAME:
        for each in node.args[:2]:
            if isinstance(each, ast.Constant):
                yield last_name(node.args[0]), str(each.value)


def test_no_package_uses_the_private_names_of_another():
    assert trespasses(MODULES) == []


CORE = """
_LIMIT = 3
class Tally:
    def __init__(self):
        self._settings = None
    def _merge(self, other: Self):
        return other._settings
"""


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("Tally()._merge", "_merge"),
        ("getattr(Tally(), '_merge')", "_merge"),
        ("class View:\n def read(self, tally):\n  self._settings = tally._settings", "_settings"),
        ("class View:\n _settings = 1\n def read(self, t: Tally):\n  t._settings", "_settings"),
        ("class View:\n _settings = 1\n def read(self):\n  self.tally._settings", "_settings"),
        ("class Mine(Tally):\n def read(self):\n  return self._settings", "_settings"),
        ("class Mine(Tally):\n def _merge(self): ...", "_merge"),
        ("from classtally.tallies.tally import _LIMIT as limit", "_LIMIT"),
        ("from ..tallies.tally import _LIMIT", "_LIMIT"),
        ("from classtally.tallies import tally\ntally._LIMIT", "_LIMIT"),
        ("from classtally.errors import _word", "_word"),
    ],
)
def test_a_trespass_is_caught(code, name):
    lawful = {
        "errors.py": "_word = 1",
        "tallies/tally.py": CORE,
        "tallies/more.py": "from classtally.tallies.tally import _LIMIT, Tally\nTally()._settings",
        "live/view.py": "from classtally.tallies.tally import Tally\n",
    }
    assert trespasses(lawful) == []
    offending = lawful | {"live/view.py": lawful["live/view.py"] + code}
    assert trespasses(offending) == [f"live/view.py: {name}"]


@pytest.mark.parametrize("path", [path for path, text in MODULES.items() if ">>> " in text])
def test_the_examples_in_docstrings(path, tmp_path, monkeypatch):
    if path.startswith("integrations/"):  # `make test` installs no framework.
        pytest.importorskip(path.split("/")[1].removesuffix(".py"))
    monkeypatch.chdir(tmp_path)
    name = f"classtally/{path}".removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    failed, attempted = doctest.testmod(importlib.import_module(name), verbose=False)
    assert (failed, attempted) == (0, MODULES[path].count(">>> "))


def undocumented(name):
    """A class's docstring must be written for it; a method may inherit ours."""
    public = getattr(ct, name)
    if not public.__doc__ or public.__doc__.startswith(f"{name}("):  # as dataclasses make up
        yield name
    ours = [each for each in getattr(public, "__mro__", ()) if "classtally" in each.__module__]
    for member in {member for each in ours for member in vars(each) if member[0] != "_"}:
        versions = [vars(each)[member] for each in ours if member in vars(each)]
        is_code = inspect.isroutine(versions[0]) or isinstance(versions[0], property)
        if is_code and not any(each.__doc__ for each in versions):
            yield f"{name}.{member}"


@pytest.mark.parametrize("name", ct.__all__)
def test_everything_public_has_a_docstring(name):
    assert sorted(undocumented(name)) == []
