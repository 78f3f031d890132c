import re
from pathlib import Path

import pytest

import kubeplace as kp

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "notebooks/README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples_in(page)), page.name, "exec"), {})


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings_that_are_there(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / file if file else page).read_text(encoding="utf-8"), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], file


def test_the_architecture_names_files_that_exist_and_every_package():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`((?:core|addons|questions)/[\w/.]*)`", text))
    assert [path for path in named if not (ROOT / "kubeplace" / path).exists()] == []
    packages = {f"{file.parent.parent.name}/{file.parent.name}/" for file in ROOT.glob("kubeplace/*/*/__init__.py")}
    assert packages <= named


def test_each_public_name_is_in_the_api_page():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in kp.__all__ if not re.search(rf"[.`]{name}\b", text)] == []


def test_each_public_name_and_each_attribute_of_a_cluster_has_a_docstring_for_the_reference():
    public = {name: getattr(kp, name) for name in kp.__all__}
    public |= {f"Cluster.{name}": getattr(kp.Cluster, name) for name in dir(kp.Cluster) if not name.startswith("_")}
    assert [name for name, value in public.items() if not value.__doc__] == []


def test_the_api_page_lists_every_column_of_a_clusters_tables():
    rows = (ROOT / "docs/api.md").read_text(encoding="utf-8").splitlines()
    for table in ("nodes", "pods"):
        (row,) = (row for row in rows if row.startswith(f"| `cluster.{table}`"))
        columns = {column.removesuffix("_requested") for column in getattr(kp.example(), table).columns}
        assert columns == set(re.findall(r"`([a-z]\w*)`", row))


def test_nothing_sends_people_to_a_package_index_for_this_project():
    root = Path(__file__).parents[1]
    files = [
        root / "README.md",
        *root.glob("docs/*.md"),
        *root.glob("notebooks/*.ipynb"),
        *root.glob("kubeplace/**/*.py"),
    ]
    assert [
        file.name for file in files if re.search(r"pip install ['\"]?kubeplace", file.read_text(encoding="utf-8"))
    ] == []
