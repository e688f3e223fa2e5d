"""The API reference: `sphinx-build -W docs/api build/api`."""

import re

import dunsup

project, version = "dunsup", dunsup.__version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
napoleon_use_ivar = True


def _is_scikit_learns_plumbing(app, what, name, member, skip, options):
    """Those docstrings link into scikit-learn's own manual."""
    return skip or name.endswith(("_request", "metadata_routing", "set_output")) or None


def _as_plain_text(app, what, name, member, options, lines):
    """A shape such as (n_clusters_,) is no link, and |x| is no substitution."""
    for number, line in enumerate(lines):
        if line.startswith((":vartype", ":type", ":rtype")):
            lines[number] = re.sub(r"(?<=\w)_\b", r"\\_", line)
        elif "`" not in line and not line.lstrip().startswith((">>>", "...")):
            lines[number] = line.replace("|", r"\|")


def setup(app):
    app.connect("autodoc-skip-member", _is_scikit_learns_plumbing)
    app.connect("autodoc-process-docstring", _as_plain_text, priority=600)
