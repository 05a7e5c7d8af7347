"""Turns the pages' LaTeX into MathML, which browsers draw without scripts or web fonts."""

import html
import logging
import re

from latex2mathml.converter import convert

log = logging.getLogger("mkdocs.hooks.formulas")

# The span or div that arithmatex makes of $...$ or $$...$$, and any punctuation after it.
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>([.,:;)]*)', re.S)


def on_page_content(content, page, **_):
    def mathml(match):
        latex = html.unescape(match[2])
        result = convert(latex, display="inline" if match[1] == "span" else "block")
        if "\\" in result:  # the converter passes on a command that it does not know
            log.warning("%s: unknown LaTeX command in %s", page.file.src_uri, latex)
        # A browser would otherwise break the line before the punctuation.
        return f'<span style="white-space: nowrap">{result}{match[3]}</span>'

    return FORMULA.sub(mathml, content)
