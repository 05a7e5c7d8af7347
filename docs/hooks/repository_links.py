"""Makes links to the repository's other files, such as ../CHANGELOG.md, work in the site.

MkDocs publishes only docs/. So each file outside it that a page links to is added to the site under
repository/, and the link is pointed there. A link to a missing file is left for MkDocs to report.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")  # the path of a relative link
COPIED = {".ipynb", ".npz", ".pdf", ".png", ".svg"}  # any other file is shown as a page


def site_path(source):
    """Where a file or folder of the repository is among the site's sources."""
    if source.is_relative_to(DOCS):
        return source.relative_to(DOCS).as_posix()
    suffix = "" if source.suffix in {".md", *COPIED} else ".md"
    # MkDocs leaves out names that begin with a dot.
    return f"repository/{source.relative_to(ROOT).as_posix()}{suffix}".replace("/.", "/")


def markdown_of(source):
    """A Markdown file as it is, any other text as a block of code, and a folder as a list."""
    title = f"# {source.relative_to(ROOT).as_posix()}\n\n"
    if source.is_dir():
        names = sorted(path.name for path in source.iterdir() if path.name[0] not in "._")
        return title + "\n".join(f"- `{name}`" for name in names)
    text = source.read_text(encoding="utf-8")
    return text if source.suffix == ".md" else f"{title}````{source.suffix[1:]}\n{text}\n````"


def on_files(files, config):
    def add(source):
        file = File.generated(config, site_path(source), content="")
        files.append(file)  # first, since two pages may link to each other
        if source.suffix in COPIED:
            file.content_bytes = source.read_bytes()
        else:
            text = markdown_of(source)
            file.content_string = relinked(text, source) if source.suffix == ".md" else text

    def relinked(text, source):
        def link(match):
            target = (source.parent / match[0]).resolve()
            if not (target.exists() and target.is_relative_to(ROOT)):
                return match[0]
            if not target.is_relative_to(DOCS) and site_path(target) not in files.src_uris:
                add(target)
            return Path(
                os.path.relpath(site_path(target), Path(site_path(source)).parent)
            ).as_posix()

        return LINK.sub(link, text)

    for file in list(files.documentation_pages()):
        if file.abs_src_path:
            file.content_string = relinked(file.content_string, Path(file.abs_src_path).resolve())
