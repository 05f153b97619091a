"""Sphinx's settings. `make docs` builds the site into build/docs, with no network."""

import sys
from pathlib import Path

import tangentscope

sys.path.insert(0, str(Path(__file__).parent))

project = "tangentscope"
release = tangentscope.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "generated_pages",
    "plain_markdown",
]

myst_heading_anchors = 3  # as GitHub makes them
smartquotes_action = "D"  # only dashes, since curled quotes would spoil JSON
default_role = "py:obj"  # in a docstring, `assess` links to that function

autosummary_generate = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the text says what each takes, where a union would fill six lines
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = f"tangentscope {release}"
html_show_sourcelink = False
html_show_copyright = False
html_sidebars = {"tutorial": [], "architecture": []}
html_theme_options = {"footer_start": [], "footer_end": []}
