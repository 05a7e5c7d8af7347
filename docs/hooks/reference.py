"""Adds a reference page for the package and for each module that it exports, from `__all__`."""

import inspect

from markdown import Extension
from markdown.inlinepatterns import InlineProcessor
from mkdocs.structure.files import File

import jaxrl_sel


def public_modules(module, path):
    """The module and those that it exports, each after the path by which users reach it."""
    yield path, module
    for name in module.__all__:
        if inspect.ismodule(member := getattr(module, name)):
            yield from public_modules(member, f"{path}.{name}")


# By the name that the manual uses, such as js.agents.
MODULES = dict(public_modules(jaxrl_sel, "js"))


def page_of(title, module):
    """The Markdown of a module's page: its docstring, and an entry for each exported name."""
    names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
    introduction = "{members: false, show_root_heading: false, show_root_toc_entry: false}"
    entries = [f"::: {module.__name__}.{name}" for name in names]
    return "\n\n".join(
        [f"# {title}", f"::: {module.__name__}\n    options: {introduction}", *entries]
    )


class LiteralInDocstrings(InlineProcessor):
    """Keeps g*, P[s][a] and Σ_a in a docstring from being read as emphasis, links or HTML."""

    def handleMatch(self, match, data):
        # mkdocstrings adds this processor only to the parser that it uses for docstrings.
        if "mkdocstrings_ids" not in self.md.treeprocessors:
            return None, None, None
        return self.md.htmlStash.store(f"&#{ord(match[0])};"), *match.span()


class PlainDocstrings(Extension):
    def extendMarkdown(self, md):
        # After code spans (190), and before links (170) and emphasis.
        md.inlinePatterns.register(LiteralInDocstrings(r"[*_\[]", md), "literal", 175)


def on_config(config):
    config.markdown_extensions.append(PlainDocstrings())
    section = next(entry["Reference"] for entry in config.nav if "Reference" in entry)
    section.extend(f"reference/{title}.md" for title in MODULES)


def on_files(files, config):
    for title, module in MODULES.items():
        files.append(
            File.generated(config, f"reference/{title}.md", content=page_of(title, module))
        )


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference.md":
        return markdown
    rows = [
        f"| [`{title}`](reference/{title}.md) | {inspect.getdoc(module).splitlines()[0]} |"
        for title, module in MODULES.items()
    ]
    return "\n".join([markdown, "| Module | Content |", "|---|---|", *rows])
