import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.sweeping.fingerprints import of_world
from tests.support import only, sweep

# A notebook's cell, which makes a world and an agent.
CELL = """
import jax, numpy as np
import jaxrl_sel as js

PAY, BONUS, ACTION, calls = 0.25, 0.0, 0, 0

def bonus(state):
    global calls
    calls += 1
    return np.float32(BONUS)

def step(state, action, key):
    print(end="" * calls)
    return state, state, PAY + jax.pure_callback(bonus, jax.ShapeDtypeStruct((), "float32"), state)

@js.core.pytree
class Mine(js.core.PerStep):
    def init(self, spec, observation, key): return ()
    def act(self, state, observation, key): return jax.numpy.int32(ACTION)
    def update(self, state, step): return state, False

env, agent = js.envs.from_function(lambda key: (0, 0), step, 2, n_states=1), Mine()
"""
CHANGES = [({"PAY": 0.5}, "world"), ({"BONUS": 0.5}, "world"), ({"ACTION": 1}, "agent")]


@pytest.fixture(autouse=True)
def quick_to_compile():
    yield


def notebook(cell=CELL):
    exec(cell, scope := {"__name__": "__main__"})
    return scope


def run(scope, seeds, **options):
    return sweep(scope["env"], scope["agent"], 4, seeds, **options)


def test_merge_takes_the_same_code_from_another_process_and_refuses_other_code(tmp_path):
    script = CELL + f"js.sweep(env, agent, 4, [0]).save({str(tmp_path / 'theirs.npz')!r})"
    subprocess.run([sys.executable, "-c", script], check=True)
    scope = notebook("# A comment, and another name.\n" + CELL.replace("PAY", "WAGE"))
    assert js.merge([tmp_path / "theirs.npz", run(scope, [1])]).seeds.tolist() == [0, 1]
    for change, part in CHANGES:
        with pytest.raises(ValueError, match=f"different settings: {part}: .*fingerprint"):
            js.merge([tmp_path / "theirs.npz", run(changed(change), [1])])


def changed(change):
    (scope := notebook()).update(change)
    return scope


def test_resume_refuses_a_changed_global_or_callback_but_not_a_counter(tmp_path):
    scope = notebook()
    run(scope, 1, resume=tmp_path)
    assert scope["calls"]
    run(scope, 1, resume=tmp_path)
    for change, part in CHANGES:
        before = dict(scope)
        scope.update(change)
        with pytest.raises(ValueError, match=f"{part}.* was .*, and is now"):
            run(scope, 2, resume=tmp_path)
        scope.update(before)
    with pytest.raises(ValueError, match="world: fingerprint was"):
        run(notebook(CELL.replace("float32(BONUS)", "float32(BONUS + 0.5)")), 2, resume=tmp_path)
    assert only(run(notebook(), 2, resume=tmp_path).reward)[:, -1].tolist() == [1, 1]


@pytest.mark.parametrize("others", [[0, 1], [-1e9, 1], [1e9, 1]])
def test_rewards_count_in_float64(others):
    def arms(first):
        return of_world(js.envs.tabular(np.ones((1, 3, 1)), [[first, *others]]))

    assert arms(0.3) == arms(0.3) != arms(0.3 + 1e-6 if others[0] else 0.3 + 1e-12)


def test_a_users_field_named_definition_hides_no_other():
    @js.core.pytree
    class Defined:
        pay: float
        definition: int = 1

        def init(self, key):
            return 0, 0

        def step(self, state, action, key):
            return state, js.core.Outcome(state, self.pay, self.pay, 0.0)

    assert of_world(Defined(0.1)) == of_world(Defined(0.1)) != of_world(Defined(0.9))


def test_a_callback_may_close_over_its_traced_world():
    def world():
        @js.core.pytree
        class Calling:
            pay: float

            def init(self, key):
                return 0, 0

            def step(self, state, action, key):
                return jax.pure_callback(lambda state: self and state, action, action), self.pay

        return Calling(0.5)

    assert of_world(world()) == of_world(world())
