"""The import rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

from harness import REPOSITORY, environment

PACKAGE = REPOSITORY / "site_scons/kbake"
LAYERS = [
    *("model", "declare", "plan", "worker", "backends", "store", "execute", "remote", "launch", "archive"),
    *("formats", "importers", "libraries", "tune", "pipeline", "tool", "cli"),
]
# Where the name of a library may stand outside its own folder: in the list, and where the archive format stores it.
NAMING_A_LIBRARY = {
    "miopen": {"libraries/registry.py", "model/provided.py", "archive/manifest.py"},
    **{name: {"libraries/registry.py"} for name in ("tensile", "vllm", "kernel_tuner")},
}


def imports():
    """Each module of a layer, with all that it imports, at any depth of its code."""
    found = {}
    for path in PACKAGE.glob("*/**/*.py"):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        names = found[module] = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return found


def test_a_layer_imports_only_those_above_it():
    for module, names in imports().items():
        allowed = LAYERS[: LAYERS.index(module.split(".")[1]) + 1]
        assert {name.split(".")[1] for name in names if name.startswith("kbake.")} <= set(allowed), module


def test_imports_form_no_cycle():
    """Each module depends on the `__init__.py` that it names, and not on those that Python merely runs first."""
    graph = imports()
    assert set(graph) <= set(TopologicalSorter(graph).static_order())


def test_only_the_back_ends_know_one_kind_of_kernel_from_another():
    folders = [path.name for path in (PACKAGE / "backends").iterdir() if (path / "toolchain.py").exists()]
    for module, names in imports().items():
        if not module.startswith("kbake.backends."):
            assert not [name for name in names for each in folders if name.startswith(f"kbake.backends.{each}")], module
            path = PACKAGE.parent / module.replace(".", "/")
            text = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
            assert not re.search(r"language(\.name)? (==|!=|in) [\"(]", text), module


def test_a_library_is_named_only_in_its_own_folder():
    for name, allowed in NAMING_A_LIBRARY.items():
        paths = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(PACKAGE / "libraries" / name)]
        assert {str(path.relative_to(PACKAGE)) for path in paths if name in path.read_text().lower()} == allowed
    for module, names in imports().items():
        if module != "kbake.libraries.registry":
            own = ".".join(module.split(".")[:3])
            inner = {".".join(name.split(".")[:3]) for name in names if name.startswith("kbake.libraries.")}
            assert inner <= {own, *(f"kbake.libraries.{name}" for name in ("interface", "registry", "serving"))}, module


def test_the_tool_leaves_the_process_to_scons():
    for path in (PACKAGE / "tool").glob("*.py"):
        assert not re.search(r"DB_sync_list|os\._exit|import signal", path.read_text()), path


def test_only_the_tool_imports_scons():
    users = {module for module, names in imports().items() if any(name.startswith("SCons") for name in names)}
    assert {module.split(".")[1] for module in users} == {"tool"}


def test_the_model_needs_only_the_standard_library():
    for module, names in imports().items():
        if module.startswith("kbake.model."):
            assert {name.split(".")[0] for name in names} <= {*sys.stdlib_module_names, "kbake"}, module


def test_reading_loads_neither_scons_nor_yaml_nor_jsonschema(library):
    program = (
        "import kbake, sys\n"
        "kbake.open('dist').select('saxpy', arch='gfx90a', problem={'count': 1})\n"
        "print(*{name.split('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=library.root, env=environment(), text=True)
    assert "zstandard" in loaded.split()
    assert not {"SCons", "yaml", "jsonschema", "rich"} & set(loaded.split())


def test_an_idle_build_loads_neither_yaml_nor_jsonschema_nor_the_planner(scale):
    scale.build()
    scale.append("SConstruct", "import atexit, sys\natexit.register(lambda: print(*sys.modules))\n")
    loaded = set(scale.build().stdout.split())
    assert "kbake.pipeline.stamps" in loaded
    assert not {"yaml", "jsonschema", "rich", "kbake.plan.expand", "kbake.model.expression"} & loaded
