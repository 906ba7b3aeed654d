"""No module imports itself by way of others. Imports inside functions and under `TYPE_CHECKING` count too."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def find_cycle(*packages):
    graph = grimp.build_graph(*packages, exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_the_source_has_no_import_cycle():
    assert find_cycle("pillion", "pillion_lsp", "pillion_bridge") == []


@pytest.mark.parametrize("guard", ["if TYPE_CHECKING:", "def later():"])
def test_a_cycle_is_found_even_if_python_would_never_run_into_it(tmp_path, monkeypatch, guard):
    package = tmp_path / "looped"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "first.py").write_text("import looped.second\n")
    (package / "second.py").write_text(f"from typing import TYPE_CHECKING\n{guard}\n    import looped.first\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(find_cycle("looped")) == {"looped.first", "looped.second"}
