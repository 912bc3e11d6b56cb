"""The source keeps to its layers, and no module reaches into another."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter

import pytest
from shared_data import ROOT

SOURCE = ROOT / "src" / "callsheet"
MODULES = {".".join(path.relative_to(SOURCE).with_suffix("").parts): path for path in sorted(SOURCE.rglob("*.py"))}

# The underscore names that a module may use on an object that is not its own, and why.
NAMED_TUPLES = {"_asdict", "_replace"}
FOREIGN_NAMES = {
    "_guard.audit_hook": {"_getframe"},
    "_guard.effects": {"_getframe"},
    "_guard.sqlite_writes": {"_getframe"},
    "_tracebacks": {"_current_frames", "_getframe"},
    "_plugin.internals": {"_autouse", "_fixtureinfo"},
}
DOES_IO = {"_blocks", "_transports", "_cassette.files", "_cassette.saving", "os", "psutil", "socket", "vcr"}


@cache
def tree_of(module):
    return ast.parse(MODULES[module].read_text(encoding="utf-8"))


@cache
def imports_of(module):
    """Ours without the package's name. Those for type checkers, and those inside functions, count too."""
    imported = set()
    for node in ast.walk(tree_of(module)):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}".removeprefix("callsheet.")
                is_module = submodule in MODULES or f"{submodule}.__init__" in MODULES
                imported.add(submodule if is_module else node.module.removeprefix("callsheet."))
    return imported


def file_of(name):
    return name if name in MODULES else f"{name}.__init__"


def layers():
    """Each package's row in the architecture's table."""
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = text.partition("## Layers")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| (`.*?) \|", table)
    return {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}


def test_the_table_names_every_package():
    assert layers().keys() == {module.partition(".")[0] for module in MODULES} - {"__init__", "__main__"}


@pytest.mark.slow
def test_no_import_leads_to_a_later_layer():
    row_of = layers()
    wrong = [
        f"{module} imports {imported}"
        for module in MODULES.keys() - {"__init__", "__main__"}
        for imported in imports_of(module)
        if row_of.get(imported.partition(".")[0], -1) > row_of[module.partition(".")[0]]
    ]
    assert wrong == []


@pytest.mark.slow
def test_no_modules_import_each_other():
    graph = {module: set(map(file_of, imports_of(module))) & MODULES.keys() for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


@pytest.mark.slow
@pytest.mark.parametrize("package", ["_relay", "_rules", "_ledger", "_simulator"])
def test_these_do_no_io(package):
    assert {name for module in MODULES if module.startswith(package) for name in imports_of(module)} & DOES_IO == set()


@pytest.mark.slow
def test_no_module_uses_an_underscore_name_of_another():
    wrong = []
    for module in MODULES:
        nodes = list(ast.walk(tree_of(module)))
        own = NAMED_TUPLES | FOREIGN_NAMES.get(module, set())
        own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
        own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own |= {
            node.attr for node in attributes if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
        }
        used = [node.attr for node in attributes if node.attr not in own]
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module != "callsheet":
                used += [alias.name for alias in node.names]
        wrong += [f"{module} uses {name}" for name in used if re.match(r"_[A-Za-z]", name)]
    assert wrong == []
