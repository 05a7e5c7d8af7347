"""What the command line sets up in a process of its own: its streams and its compilation cache."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from jax._src.compilation_cache import compress_executable

import jaxrl_sel as js
from jaxrl_sel.commands.catalogue import listing
from jaxrl_sel.versioning.program_cache import drop_damaged

EXPERIMENT = """horizon = 100
seeds = 2
world = "river_swim"
agents = { name = "uniform", label = "σ ≤ 1" }
"""


def command(*arguments, encoding):
    """What it prints. It uses the package's own cache, in the working folder."""
    variables = {k: v for k, v in os.environ.items() if "COMPILATION_CACHE" not in k}
    variables |= {"PYTHONIOENCODING": encoding, "XDG_CACHE_HOME": str(Path("cache").resolve())}
    line = [sys.executable, "-m", "jaxrl_sel", *arguments]
    done = subprocess.run(line, env=variables, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_runs_print_in_any_encoding_and_replace_truncated_cache_entries():
    Path("e.toml").write_text(EXPERIMENT, encoding="utf-8")
    assert "σ ≤ 1" in command("run", "e.toml", encoding="cp1252")
    assert Path("results/regret.png").exists()
    entry = max(Path("cache").rglob("*-cache"), key=lambda path: path.stat().st_size)
    drop_damaged(entry.parent)  # after which it is known to have been whole
    entry.write_bytes(entry.read_bytes()[:100])
    printed = command("run", "e.toml", "--overwrite", encoding="ascii")
    assert "σ ≤ 1" in printed
    assert "cache" not in printed
    drop_damaged(entry.parent)
    assert entry.stat().st_size > 100
    assert "σ ≤ 1" in command("show", "results", encoding="cp1252")


def test_the_list_prints_in_any_encoding():
    assert "\n".join(listing()) in command("list", encoding="cp1252")


def test_only_damaged_cache_entries_are_dropped():
    whole = compress_executable(b"a program" * 100)
    entries = {"whole": whole, "short": whole[:-5], "empty": b"", "untimed": whole}
    for name, data in entries.items():
        Path(f"{name}-cache").write_bytes(data)
        if name != "untimed":
            Path(f"{name}-atime").write_bytes(bytes(8))
    drop_damaged(Path())
    assert {path.name for path in Path().glob("*-*")} == {"whole-cache", "whole-atime"}


def test_the_progress_bar_can_be_drawn_in_ascii(monkeypatch):
    # Python's own stderr escapes what it cannot encode.
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", "backslashreplace", write_through=True)
    monkeypatch.setattr(sys, "stderr", stream)
    js.sweep(js.envs.river_swim(), js.agents.uniform(), 100, 2)
    assert b"0%|" in stream.buffer.getvalue()
