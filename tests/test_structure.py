"""The shape of the source, which keeps it readable as it grows."""

import ast
import configparser
import graphlib
import re
import sys
from collections import Counter
from pathlib import Path

import a3c
from a3c.algorithms import BUILT_IN
from a3c.config.fields import settings_of
from a3c.config.for_hosts import acting_names
from support.commands import run

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "a3c": ("workers", "learner", "launch"),
    "workers": ("learner", "launch"),
    "learner": ("workers", "launch"),
    "launch": (),
}
SOURCES = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for folder in FORBIDDEN
    for path in (ROOT / folder).rglob("*.py")
}


def module_name(path):
    parts = [part for part in path.with_suffix("").parts if part != "__init__"]
    return ".".join(parts if parts[0] == "a3c" else ["a3c", *parts])


def nodes(kind, folders=tuple(FORBIDDEN)):
    for path, tree in SOURCES.items():
        if str(path).startswith(folders):
            yield from ((path, node) for node in ast.walk(tree) if isinstance(node, kind))


def test_imports_go_one_way():
    modules = {module_name(path) for path in SOURCES}
    imports = {module: set() for module in modules}
    for path, node in nodes(ast.ImportFrom):
        if path in (Path("a3c/__init__.py"), Path("a3c/__main__.py")):  # they gather the public names
            continue
        for alias in node.names:
            imported = (
                f"{node.module}.{alias.name}" if f"{node.module}.{alias.name}" in modules else node.module
            )
            assert not imported.startswith(tuple(f"a3c.{other}" for other in FORBIDDEN[path.parts[0]])), path
            imports[module_name(path)].add(imported)
    graphlib.TopologicalSorter(imports).prepare()  # raises on a cycle
    assert not [path for path, node in nodes(ast.Import) if node.names[0].name.startswith("a3c.")]


def test_no_folder_holds_over_twelve_modules():
    assert {folder: n for folder, n in Counter(path.parent for path in SOURCES).items() if n > 12} == {}


def test_every_folder_is_installed():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    assert set(setup["options"]["packages"].split()) == {module_name(path.parent) for path in SOURCES}


def test_every_module_and_class_says_what_it_is_for():
    found = nodes(ast.Module | ast.ClassDef)
    assert [(path, getattr(node, "name", "")) for path, node in found if not ast.get_docstring(node)] == []


def test_no_code_compares_an_algorithms_name():
    for path, node in nodes(ast.Compare | ast.MatchValue):
        constants = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
        assert not constants & (BUILT_IN.keys() - {"a3c"}), (path, node.lineno)
        assert not ("a3c" in constants and "algo" in ast.unparse(node)), (path, node.lineno)


def test_acting_reads_only_the_settings_that_a_remote_host_gets():
    local_only = {"serial", "workers"}  # and A3C's actor, which runs only on the learner's machine
    for path, node in nodes(ast.Attribute, ("workers", "a3c/policies", "a3c/networks", "launch/processes")):
        if ast.unparse(node.value).endswith("config") and node.attr in settings_of(a3c.Config):
            allowed = node.attr in (*acting_names(), *local_only) or path.stem == "a3c_update"
            assert allowed or (path.stem, node.attr) == ("network_policy", "device"), (path, node.attr)


def test_the_files_that_docs_and_docstrings_name_exist():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page, link)
    for path in SOURCES:
        for named in re.findall(r"\b\w+/[\w/]+\.(?:py|md)\b", (ROOT / path).read_text()):
            assert (ROOT / named).exists() or (ROOT / "a3c" / named).exists(), (path, named)


def test_every_public_name_exists_and_is_documented():
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    for name in a3c.__all__:
        assert getattr(a3c, name) and name in docs, name


def test_a_numpy_network_trains_without_torch():
    script = (
        "import a3c, sys; a3c.train('CartPole-v1', steps=600, serial=True); assert 'torch' not in sys.modules"
    )
    assert "finished" in run("-c", script, program=[sys.executable]).stdout
