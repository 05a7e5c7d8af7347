"""The notebooks run, and are stored with their figures."""

from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


def kinds_of_output(notebook):
    return [
        [sorted(output.get("data", [output.output_type])) for output in cell.get("outputs", [])]
        for cell in notebook.cells
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.slow
@pytest.mark.optimised
def test_a_notebook_shows_what_is_stored(path, tmp_path):
    stored = nbformat.read(path, 4)
    assert any("image/png" in kinds for cell in kinds_of_output(stored) for kinds in cell)
    fresh = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path)
    assert kinds_of_output(fresh) == kinds_of_output(stored)
