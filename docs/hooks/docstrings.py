"""An extension of Griffe, the parser behind mkdocstrings, for this project's docstrings."""

import re
import textwrap

import griffe

# A paragraph whose lines are all indented, after a paragraph that is not.
DISPLAYED = re.compile(r"^(\S.*\n\n)((?: +\S.*(?:\n|\Z))+)", re.MULTILINE)


class HouseStyle(griffe.Extension):
    """Shows doctests as code, and keeps the lines of an indented formula."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            # Griffe looks for doctests only under the plural.
            text = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.MULTILINE)
            obj.docstring.value = DISPLAYED.sub(fenced, text)

    def on_attribute_instance(self, *, attr, **_):
        """Finds the docstring of a property that a call makes, such as `Results.regret`."""
        if attr.parent.is_class and isinstance(attr.value, griffe.ExprCall) and not attr.docstring:
            member = vars(griffe.dynamic_import(attr.parent.path)).get(attr.name)
            if isinstance(member, property) and member.__doc__:
                attr.docstring, attr.value = griffe.Docstring(member.__doc__, parent=attr), None


def fenced(match):
    return f"{match[1]}```text\n{textwrap.dedent(match[2]).rstrip()}\n```\n"
