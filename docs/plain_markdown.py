"""A Sphinx extension that lets the pages stay plain Markdown, which GitHub shows as well.

An index page's table of links becomes its menu, and `ts.name` links to the reference.
"""

import re

from docutils import nodes
from sphinx import addnodes


def add_menu(app, page, source):
    if page.rpartition("/")[2] == "index":
        links = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", source[0], re.MULTILINE)
        entries = "\n".join(f"{title} <{target}>" for title, target in links)
        source[0] += f"\n```{{toctree}}\n:hidden:\n\n{entries}\n```\n"


def link_public_names(app, doctree):
    """A name that the package lacks gives a warning, and so fails the build."""
    for literal in list(doctree.findall(nodes.literal)):
        name = re.fullmatch(r"ts\.(\w+)", literal.astext())
        if name and isinstance(literal.parent, nodes.paragraph):
            link = addnodes.pending_xref(
                "",
                literal.deepcopy(),
                refdomain="py",
                reftype="obj",
                reftarget=f"tangentscope.{name[1]}",
                refwarn=True,
            )
            literal.replace_self(link)


def escape_notation(app, what, name, documented, options, lines):
    """In a docstring, (runs, *state) and |k| are no markup, and `.mat` keeps its dot."""
    for index, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            line = re.sub(r"(?<![`\w])`\.\w+`(?!`)", r"`\g<0>`", line)
            lines[index] = re.sub(r"(?<=, )\*(?=\w+\))|\|(?=k\|)", r"\\\g<0>", line)


def setup(app):
    app.connect("autodoc-process-docstring", escape_notation)
    app.connect("source-read", add_menu)
    app.connect("doctree-read", link_public_names)
