"""Each case is the source of a function `f`, and a change to make afterwards."""

import os
import subprocess
import sys
import types

import pytest

import jaxrl_sel as js
from jaxrl_sel.versioning.context import Context
from jaxrl_sel.versioning.digests import digest

IMPORTS = """import collections, dataclasses, enum, functools, logging, sys, threading, types
import jax, numpy as np, optax, scipy.sparse
"""
READ = [
    ("P = 0.2\ndef f(): return P", "P = 0.8"),
    ("P = 1\ndef f(): return P", "P = 1.0"),
    ("P = 1\ndef f(): return [lambda: P for _ in (0,)]", "P = 2"),
    ("P = 1\ndef f():\n  class C: x = P\n  return C.x", "P = 2"),
    ("P = 1\ndef f(): return globals()['P']", "P = 2"),
    ("P = 1\ndef f():\n  global P\n  P += 1\n  return P", "P = 2"),
    ("P = 1\ndef f(): return (x := P).real", "P = 2"),
    ("def f(): return P", "P = 2"),
    ("P = np.zeros((3, 2000)).T\ndef f(): return P", "P[1000, 1] = 1e-300"),
    ("P = np.ma.zeros(3)\ndef f(): return P", "P[1] = np.ma.masked"),
    ("P = np.array([[1], None], object)\ndef f(): return P", "P[0][0] = 2"),
    ("P = scipy.sparse.eye_array(3).tocsr()\ndef f(): return P", "P.data[0] = 2"),
    ("P = jax.numpy.array([1])\ndef f(): return P", "P = jax.numpy.array([2])"),
    ("P = jax.random.key(0)\ndef f(): return P", "P = jax.random.key(1)"),
    ("P = {'a': [1, {2}]}\ndef f(): return P", "P['a'][1].add(3)"),
    ("P = {'a': 1}\nget = P.get\ndef f(): return get('a')", "P['a'] = 2"),
    ("P = {'a': 1}\nV = types.MappingProxyType(P)\ndef f(): return V", "P['a'] = 2"),
    ("P = [1]\ndef f():\n  P.append(1)\n  return P[0]", "P[0] = 2"),
    ("P = collections.deque([1])\ndef f(): return P", "P[0] = 2"),
    ("P = types.SimpleNamespace(x=1)\ndef f(): return P.x", "P.x = 2"),
    ("P = threading.local()\nP.x = 1\ndef f(): return P.x", "P.x = 2"),
    ("class C: __slots__ = 'x',\nP = C()\nP.x = 1\nf = lambda: P.x", "P.x = 2"),
    ("class C:\n  def __getstate__(self): return 0\nP = C()\nf = lambda: P.x", "P.x = 2"),
    ("E = enum.Enum('E', 'a b')\nP = E.a\ndef f(): return P", "P = E.b"),
    ("class B: x = 1\nclass C(B): pass\ndef f(): return C().x", "B.x = 2"),
    ("P = 1\nclass C:\n  x = property(lambda _: P)\ndef f(): return C().x", "P = 2"),
    ("P = 1\nclass C:\n  x = functools.cached_property(lambda _: P)\nf = C()", "P = 2"),
    ("P = 1\nclass C:\n  __call__ = staticmethod(lambda: P)\nf = C()", "P = 2"),
    ("class C:\n  def m(self): return self.x\nc = C()\nf = c.m", "c.x = 2"),
    ("m = types.ModuleType('m')\nm.x = 1\ndef f(): return m.x", "m.x = 2"),
    ("m = types.ModuleType('m')\nm.x = 1\ndef f(): return getattr(m, 'x')", "m.x = 2"),
    ("def g(): return 1\ndef f(): return g()", "def g(): return 2"),
    ("def g(x): return x + 1\ndef f(): return g(f())", "def g(x): return x - 1"),
    ("g = np.sin\ndef f(): return g(1)", "g = np.cos"),
    ("def f(x=[1]): return x", "f.__defaults__[0][0] = 2"),
    ("def f(*, x=1): return x", "f.__kwdefaults__['x'] = 2"),
    ("def f(): return f.x", "f.x = 2"),
    ("f = (lambda x: lambda: x)(1)", "f.__closure__[0].cell_contents = 2"),
    ("P = [1]\nf = functools.partial(max, P)", "P[0] = 2"),
    ("P = 1\nf = jax.tree_util.Partial(lambda: P)", "P = 2"),
    ("P = 1\nf = jax.jit(jax.vmap(jax.grad(lambda x: P * x)))", "P = 2"),
    ("P = 1\nf = jax.custom_jvp(lambda x: x)\nf.defjvp(lambda *_: P)", "P = 2"),
    ("P = 1\nf = optax.adam(lambda t: P)", "P = 2"),
    ("P = optax.adam(0.1)\ndef f(): return P", "P = optax.adam(0.2)"),
]
UNREAD = [
    ("P = Q = 1\ndef f(): return P", "Q = 2"),
    ("P = np.ones(3)\ndef f(): return P", "P = np.ones(3)"),
    ("m = types.ModuleType('m')\nm.x = m.y = 1\ndef f(): return m.x", "m.y = 2"),
    ("N = 0\ndef f():\n  global N\n  N += 1", "f()"),
    ("N = [0]\ndef f(): N[0] += 1", "f()"),
    ("N = {'calls': 0}\ndef f(): N['calls'] += 1", "f()"),
    ("N = types.SimpleNamespace(calls=0)\ndef f(): N.calls += 1", "f()"),
    ("def g(n):\n  def f():\n    nonlocal n\n    n += 1\n  return f\nf = g(0)", "f()"),
    ("L = []\ndef f(): L.append(1)", "f()"),
    ("L = logging.getLogger('a')\ndef f(): L.debug('', sys.stderr)", "f()"),
    ("import io\nL = sys.__stderr__\ndef f(): print(file=L)", "L = io.StringIO()"),
    ("L = threading.Lock()\ndef f(): L.acquire()", "f()"),
    (
        "def f(): return np.abs(1) if f else 2",
        "\ndef f():\n  'Doc.'\n  return np.abs(1) if f else 2",
    ),
    ("@dataclasses.dataclass\nclass C: x: int = 1\nf = C()", "f = C(); repr(f)"),
]


def changes_digest(source, change):
    scope = {"__name__": "__main__"}
    exec(IMPORTS + source, scope)
    before = digest(scope["f"])
    assert digest(scope["f"]) == before
    exec(change, scope)
    return digest(scope["f"]) != before


@pytest.mark.parametrize(("source", "change"), READ)
def test_all_that_a_function_reads_counts(source, change):
    assert changes_digest(source, change)


@pytest.mark.parametrize(("source", "change"), UNREAD)
def test_counters_logs_and_layout_do_not(source, change):
    assert not changes_digest(source, change)


def test_a_module_that_is_imported_inside_a_function_counts(tmp_path, monkeypatch):
    (tmp_path / "own_settings.py").write_text("RATE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    source = "def f():\n  import absent.part, this\n  from own_settings import RATE"
    assert not changes_digest(source, "import own_settings")
    assert changes_digest(source, "import own_settings; own_settings.RATE = 2")
    assert "this" not in sys.modules
    del sys.modules["own_settings"]


def test_a_long_chain_of_objects_needs_no_recursion():
    last = chain = types.SimpleNamespace(x=1)
    for _ in range(5000):
        chain = [chain]
    before, last.x = digest(chain), 2
    assert digest(chain) != before


def test_another_process_gives_the_same_digests():
    cases = [*READ, ("P = set('abcdef')\ndef f(x): return x in {'a', 'b', 'c'} or P", "")]
    script = f"""from jaxrl_sel.versioning.digests import digest
for source, _ in {cases!r}:
    exec({IMPORTS!r} + source, scope := {{"__name__": "__main__"}})
    print(digest(scope["f"]))"""
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    for (source, _), theirs in zip(cases, printed.split(), strict=True):
        exec(IMPORTS + source, scope := {"__name__": "__main__"})
        assert digest(scope["f"]) == theirs, source


def test_built_in_worlds_and_agents_hold_no_foreign_code():
    agents, problems = js.agents, [js.problems.lock(), js.problems.discretisation()]
    learners = [agents.c_ucrl2(), agents.psrl(), agents.q_learning(), agents.actor_critic()]
    learners += [agents.blb(problems[0].models), agents.optimistic(js.confidence.laplace)]
    learners += [agents.ucrl2(), agents.ucrl3(), agents.kl_ucrl(), agents.tight_ucrl()]
    for one in (js.envs.two_rooms(5), *problems, *learners):
        assert Context.of(one).version is None, one
