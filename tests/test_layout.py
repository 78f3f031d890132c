import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import kubeplace as kp

PACKAGE = Path(__file__).parent.parent / "kubeplace"
# Each package imports only from those before it.
PACKAGES = [
    "errors",
    *(
        f"core.{name}"
        for name in ("model", "schema", "devices", "workloads", "io", "admission", "cluster", "scheduler")
    ),
    *(f"core.{name}" for name in ("simulation", "display", "addon")),
    *(f"addons.operators.{name}" for name in ("spark", "ray", "jobset", "kubeflow", "lws", "argo", "dask", "trainer")),
    *(f"addons.{name}" for name in ("keda", "kueue", "karpenter", "cluster_autoscaler")),
    *(f"questions.{name}" for name in ("diagnosis", "fixes", "graph", "pending", "run", "review")),
    *(
        f"questions.{name}"
        for name in ("overview", "report", "check", "compare", "diff", "capacity", "cost", "rightsize", "kubectl")
    ),
    *("example_clusters", "widgets", "cli"),
]
# They need pandas or Altair, so no __init__ has them.
LOADED_ON_USE = {"core.cluster.full_text", "core.display.frames", "core.display.offline"}


def package_of(module):
    return next((name for name in PACKAGES if f"{module}.".startswith(f"{name}.")), None)


def module_of(file):
    return ".".join(file.relative_to(PACKAGE).with_suffix("").parts)


def imports_in(statements):
    """Each module of kubeplace that is imported from, with the name."""
    for statement in statements:
        if isinstance(statement, ast.ImportFrom):
            assert statement.level == 0, "a relative import"
            if statement.module.startswith("kubeplace."):
                yield from ((statement.module.removeprefix("kubeplace."), alias.name) for alias in statement.names)


def test_every_file_is_in_one_of_the_packages():
    outside = {module_of(file) for file in PACKAGE.rglob("*.py") if not package_of(module_of(file))}
    assert [module for module in outside if not module.endswith(("__init__", "__main__"))] == []


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_from_those_before_it_and_through_their_init(package):
    files = [file for file in PACKAGE.rglob("*.py") if package_of(module_of(file)) == package]
    assert files
    for file in files:
        tree = ast.parse(file.read_text(encoding="utf-8"))
        used = {package_of(f"{module}.{name}") for module, name in imports_in(ast.walk(tree))}
        assert used <= set(PACKAGES[: PACKAGES.index(package) + 1]), file
        inner = {module for module, _ in imports_in(tree.body) if package_of(module) not in (package, module, None)}
        assert inner <= LOADED_ON_USE, file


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
