"""Studies in folders that have been used before."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import jaxrl_sel as js
from jaxrl_sel.results.manifests import MANIFEST

STORED = js.load(Path(__file__).with_name("version_1.npz"))


def study(*labels):
    """Worlds that can be told apart by their `number`."""
    return js.Study(
        {x: replace(STORED, world={**STORED.world, "number": i}) for i, x in enumerate(labels)}
    )


def numbers(folder):
    return [(label, results.world["number"]) for label, results in js.Study.load(folder).items()]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_study_takes_the_place_of_a_larger_one(tmp_path):
    study("a", "b", "c").save(tmp_path)
    study("d", "b").save(tmp_path)
    assert numbers(tmp_path) == [("d", 0), ("b", 1)]
    assert set(files(tmp_path)) == {"d.npz", "b.npz"}


def test_the_users_files_are_neither_touched_nor_loaded(tmp_path):
    study("edited", "replaced").save(tmp_path)
    for name in ("edited.npz", "replaced.npz", "mine.npz", "Taken.npz"):
        STORED.save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("mine")
    before = files(tmp_path)
    study("replaced", "taken").save(tmp_path)
    assert numbers(tmp_path) == [("replaced", 0), ("taken", 1)]
    assert before.items() < files(tmp_path).items()
    assert len({name.lower() for name in files(tmp_path)}) == len(before) + 2


def test_a_renamed_file_is_still_loaded_and_a_deleted_one_is_not_missed(tmp_path):
    study("a", "b", "c").save(tmp_path)
    (tmp_path / "a.npz").rename(tmp_path / "z.npz")
    (tmp_path / "b.npz").unlink()
    assert numbers(tmp_path) == [("a", 0), ("c", 2)]


def test_a_folder_without_a_manifest_loads_whole_and_can_be_saved_in(tmp_path):
    study("a", "b").save(tmp_path)
    shutil.rmtree(tmp_path / MANIFEST.parent)
    assert numbers(tmp_path) == [("a", 0), ("b", 1)]
    study("b").save(tmp_path)
    assert numbers(tmp_path) == [("b", 0)]
    assert set(files(tmp_path)) == {"a.npz", "b.npz"}


@pytest.mark.parametrize(
    "labels",
    [
        ["river " * 60 + end for end in "123"],
        ["𝛿" * 100 + end for end in "12"],
        ["p=0.1", "p 0.1", "p/0.1", "P=0.1"],
        ["", "_", ".", "..", "../up", "con", "NUL.x"],
    ],
)
def test_long_and_similar_labels_each_get_a_file(tmp_path, labels):
    folder = tmp_path / "study"
    for order in (labels, labels[::-1]):
        study(*order).save(folder)
        assert numbers(folder) == [(label, i) for i, label in enumerate(order)]
        assert len({name.lower() for name in files(folder)}) == len(labels)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_save_that_fails_leaves_the_earlier_study(tmp_path, monkeypatch):
    study("a", "b").save(tmp_path)
    before, save = files(tmp_path), js.Results.save

    def until_full(results, path):
        if results.title == "a":
            raise OSError(28, "No space left on device")
        save(results, path)

    monkeypatch.setattr(js.Results, "save", until_full)
    with pytest.raises(OSError, match=r"No space.*a\.npz"):
        study("b", "a").save(tmp_path)
    assert files(tmp_path) == before
    assert numbers(tmp_path) == [("a", 0), ("b", 1)]


@pytest.mark.parametrize(
    "record",
    [{"digests": {"../mine.npz": []}}, {"digests": {"a.npz": 1}}, {"sweeps": 1}, {"results": []}],
)
def test_a_damaged_manifest_is_named(tmp_path, record):
    study("a").save(tmp_path)
    (tmp_path / MANIFEST).write_text(json.dumps({"latest": "study", "records": {"study": record}}))
    with pytest.raises(ValueError, match=r"manifest\.json is damaged"):
        study("b").save(tmp_path)
    assert set(files(tmp_path)) == {"a.npz"}
