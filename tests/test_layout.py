import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import kubeplace as kp

PACKAGE = Path(__file__).parent.parent / "kubeplace"
LAYERS = [
    "errors",
    "model",
    "io",
    "workloads",
    "admission",
    "cluster",
    "scheduler",
    "simulation",
    "analysis",
    "views",
    "results",
    "widgets",
    "cli",
]


def imported_by(file):
    for statement in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(statement, ast.ImportFrom):
            assert statement.level == 0, f"{file} has a relative import"
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)
        elif isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)


def test_the_layers_are_the_whole_package():
    assert {path.stem for path in PACKAGE.iterdir() if not path.name.startswith(("_", "py."))} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(layer):
    allowed = tuple(f"kubeplace.{name}." for name in LAYERS[: LAYERS.index(layer) + 1])
    for file in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        assert [
            n
            for n in imported_by(file)
            if n.startswith("kubeplace") and n != "kubeplace.__version__" and not f"{n}.".startswith(allowed)
        ] == [], file


def public_functions():
    for name in kp.__all__:
        if inspect.isclass(offered := getattr(kp, name)):
            yield from (getattr(offered, method) for method in vars(offered) if not method.startswith("_"))
        else:
            yield offered


def test_each_public_function_has_an_example():
    for function in filter(inspect.isfunction, public_functions()):
        assert ">>>" in function.__doc__, function


def test_import_and_explain_load_no_heavy_library():
    code = "import sys, kubeplace as kp; repr(kp.explain(kp.example(), 'ml/train')); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" in loaded
    assert not {"pandas", "altair", "networkx", "ipywidgets", "anywidget", "kubernetes"} & set(loaded)
