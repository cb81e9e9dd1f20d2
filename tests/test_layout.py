"""The source tree against `docs/architecture.md`."""

import ast
import graphlib
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SIBLINGS = ("synth", "detector", "cli")
MAX_LOOSE_FILES = 14


def module_name(path):
    """As a tuple. A package's `__init__` counts as one of its modules."""
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ("rgbd_data", *parts) if parts[0] in SIBLINGS else parts


SOURCES = {module_name(path): path for top in ("rgbd_data", *SIBLINGS) for path in (ROOT / top).rglob("*.py")}
TREES = {name: ast.parse(path.read_bytes()) for name, path in SOURCES.items()}


def imported(tree):
    """Our modules that a file imports, inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            for alias in node.names:
                name = tuple(".".join(filter(None, (getattr(node, "module", ""), alias.name))).split("."))
                candidates = (name, (*name, "__init__"), name[:-1], (*name[:-1], "__init__"))
                yield from [found for found in candidates if found in SOURCES][:1]


def sibling_imports():
    """For each file or folder, the others in the same folder that anything in it imports."""
    graph = defaultdict(set)
    for name, tree in TREES.items():
        for other in set(imported(tree)) - {name}:
            depth = next(at for at, (a, b) in enumerate(zip(name, other, strict=False), 1) if a != b)
            graph[".".join(name[:depth])].add(".".join(other[:depth]))
    return graph


def test_no_import_cycle_joins_the_files_and_folders_of_any_folder():
    order = list(graphlib.TopologicalSorter(sibling_imports()).static_order())  # raises CycleError
    assert order.index("rgbd_data.geometry") < order.index("rgbd_data.synth") < order.index("rgbd_data.cli")


def test_generator_and_detector_import_only_the_core_and_the_core_neither():
    above = {f"rgbd_data.{name}" for name in SIBLINGS}
    assert [name for name, others in sibling_imports().items() if others & above] == ["rgbd_data.cli"]


@pytest.mark.parametrize("folder", sorted({path.parent for path in SOURCES.values()}), ids=lambda f: f.name)
def test_a_folder_has_few_loose_files(folder):
    assert sum(path.is_file() and path.name[0] != "." for path in folder.iterdir()) <= MAX_LOOSE_FILES


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(name[:-1]) for name in SOURCES}


def test_no_two_classes_share_a_name():
    classes = (node for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [
        name for name, count in Counter(one.name.lstrip("_") for one in classes).items() if count > 1
    ] == []
