"""The manual as a site. From the top of a checkout, with the `docs` extra:

sphinx-build -W -c docs . build/site
"""

import re
import shutil
from pathlib import Path

import open3dlike

project = "open3dlike"
release = open3dlike.__version__
html_title = f"{project} {release}"
html_theme = "furo"
html_show_copyright = html_copy_source = False

extensions = ["myst_parser"]
myst_heading_anchors = 3
root_doc = "README"
include_patterns = ["*.md", "docs/**.md"]
exclude_patterns = [".*", "build"]


def add_contents(app, name, source):
    """The README's table of pages is the site's menu, so the Markdown needs no directives."""
    if name == root_doc:
        for group, links in re.findall(r"^\| (\w.*?) \| (\[.*) \|$", source[0], re.M):
            pages = re.findall(r"\[(.*?)\]\((\S+)\.md\)", links)
            entries = "".join(f"{title} <{page}>\n" for title, page in pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {group}\n\n{entries}```\n"


def add_index_entries(app, name, source):
    """Each entry of the two references has a heading of its own."""
    if name in ("docs/ops", "docs/reference"):
        entry = r"```{index} single: \1\n```\n\n\g<0>"
        source[0] = re.sub(r"^#+ `([\w.]+)`$", entry, source[0], flags=re.M)


def add_front_page(app, error):
    if not error:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("source-read", add_index_entries)
    app.connect("build-finished", add_front_page)
