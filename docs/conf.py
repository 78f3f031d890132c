"""Sphinx's settings. The source folder is the repository's root, so the same links work here and on GitHub."""

import re
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.errors import SphinxError

import kubeplace

project = "kubeplace"
release = kubeplace.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_external_toc"]
include_patterns = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "docs/**", "notebooks/*"]
exclude_patterns = [".*", "**/.*", "build"]
external_toc_path = "docs/toc.yml"
myst_heading_anchors = 4

default_role = "py:obj"  # a `name` in a docstring links to its entry, if it has one
autodoc_typehints = "none"  # the docstrings give the types in words
autodoc_preserve_defaults = True
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

nb_execution_mode = "cache"
nb_execution_cache_path = str(Path(__file__).parents[1] / "build/jupyter_cache")
nb_execution_in_temp = True
nb_execution_timeout = 600
nb_execution_show_tb = True
nb_output_stderr = "warn"
nb_merge_streams = True
# A widget needs a kernel, so a page shows the picture that comes with it.
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]
nb_ipywidgets_js: dict[str, dict[str, str]] = {}
suppress_warnings = ["mystnb.unknown_mime_type"]  # a chart's Vega-Lite form; an output with no other still warns

html_theme = "furo"
html_title = f"kubeplace {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]

REMOTE = re.compile(r"""(?:\bsrc=|<link\b[^>]*\bhref=|\burl\(|@import )["']?((?:https?:)?//[^\s"')>]+)""")


def refuse_other_hosts(app: Sphinx, error: Exception | None) -> None:
    files = [file for kind in ("html", "css") for file in Path(app.outdir).rglob(f"*.{kind}")]
    found = [f"{file.name} loads {url}" for file in files for url in REMOTE.findall(file.read_text(encoding="utf-8"))]
    if found and not error:
        raise SphinxError(f"The site must work offline, but {', '.join(found)}")


def hide_private_constructor(app: Sphinx, what: str, name: str, value: object, *_: object) -> tuple[str, None] | None:
    """Users make only the classes whose docstrings list parameters. Functions return the others."""
    return ("", None) if what == "class" and "Parameters\n" not in (value.__doc__ or "") else None


def keep_summary_whole(app: Sphinx, what: str, name: str, value: object, options: object, lines: list[str]) -> None:
    """Napoleon takes a property's first line up to a colon for its type, so give it an empty comment to look at."""
    if lines and what in ("property", "attribute"):
        lines[:0] = ["..", ""]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-signature", hide_private_constructor)
    app.connect("autodoc-process-docstring", keep_summary_whole, priority=400)
    app.connect("build-finished", refuse_other_hosts)
