"""Programs that Python calls keep on disk."""

import os
import subprocess
import sys

import pytest

SCRIPT = """import jax, jaxrl_sel as js
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
before = dict(jax.config.values)
world = js.envs.from_function(lambda key: (0, 0), lambda s, a, key: (s, 0, {pay}), 1, n_states=1)
results = js.sweep(world, {{"a": js.agents.uniform()}}, 8, 1, progress=False)
assert dict(jax.config.values) == before
jax.jit(lambda x: x + 1, inline=False)(1)
print(results.reward["a"][0, -1], sum(hits))
"""


def run(home, script=None, pay=0.25, **variables):
    """What a new process prints: by default a sweep's reward, and the programs found on disk."""
    inherited = {k: v for k, v in os.environ.items() if not ("JAX" in k and "CACHE" in k)}
    variables = inherited | {"XDG_CACHE_HOME": str(home)} | variables
    line = [sys.executable, "-W", "error::UserWarning", "-c", script or SCRIPT.format(pay=pay)]
    printed = subprocess.run(line, env=variables, capture_output=True, text=True, check=True)
    return tuple(map(float, printed.stdout.split()))


@pytest.mark.slow
def test_a_second_process_compiles_nothing_unless_the_code_has_changed(tmp_path):
    assert run(tmp_path) == (2, 0)
    stored = [path.name for path in tmp_path.rglob("*-cache")]
    assert not any("lambda" in name for name in stored)  # the user's own program
    assert run(tmp_path) == (2, len(stored))
    reward, hits = run(tmp_path, pay=0.5)
    assert reward == 4
    assert hits < len(stored)


@pytest.mark.slow
def test_it_can_be_turned_off_and_a_run_does_not_need_it(tmp_path):
    assert run(tmp_path, JAX_ENABLE_COMPILATION_CACHE="false") == (2, 0)
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    assert run(tmp_path / "file") == (2, 0)


BUILT_IN = """import jaxrl_sel as js
from jaxrl_sel.agents.fixed import Uniform
{patch}
results = js.sweep(js.envs.river_swim(6), {{"a": js.agents.uniform()}}, 8, 1, progress=False)
print(results.gap_regret["a"][0, -1], traced[0])
"""
COUNTING = """import sys, threading
traced = [0]
def note(frame, event, argument):
    traced[0] += frame.f_code.co_name == "streams_of"
sys.setprofile(note), threading.setprofile(note)
"""


@pytest.mark.slow
def test_built_in_code_is_traced_only_once_unless_a_script_replaces_some(tmp_path):
    regret, traces = run(tmp_path, BUILT_IN.format(patch=COUNTING))
    assert traces > 0
    assert run(tmp_path, BUILT_IN.format(patch=COUNTING)) == (regret, 0)
    for action in (1, 0):
        patch = f"{COUNTING}Uniform.act = lambda *given: {action}"
        assert (run(tmp_path, BUILT_IN.format(patch=patch))[0] == 0) == (action == 1)
