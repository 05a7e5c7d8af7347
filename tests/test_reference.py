"""The docstrings that make up the reference: that each is whole, and that its examples run."""

import doctest
import inspect
import re
import typing

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js

# Every function of these modules is a factory or an entry point, and so needs an example.
WITH_EXAMPLES = {"jaxrl_sel", *(f"jaxrl_sel.{x}" for x in ("agents", "envs", "problems"))}
WITH_EXAMPLES |= {"jaxrl_sel.representations"}


def public_names(module):
    """Each exported name, with its module's name before it, and the thing that it names."""
    for name in module.__all__:
        thing = getattr(module, name)
        # Neither a type alias nor the version's string can hold a docstring.
        if not (typing.get_origin(thing) or isinstance(thing, str)):
            yield f"{module.__name__}.{name}", thing
        if inspect.ismodule(thing):
            yield from public_names(thing)


PUBLIC = dict(public_names(js))


def public_methods(cls):
    members = (getattr(cls, name) for name in vars(cls) if not name.startswith("_"))
    return [x for x in members if inspect.isroutine(x) and x.__module__ == cls.__module__]


def lacking_in(function):
    """The parts that a function's docstring lacks."""
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    names = [name for name in signature.parameters if name not in ("self", "cls")]
    lacking = [name for name in names if not re.search(rf"^ +\**{name}:", text, re.MULTILINE)]
    returns = signature.return_annotation is not None
    return lacking + ["Returns"] * (returns and not re.search(r"^(Returns|Yields):", text, re.M))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_is_whole(name):
    thing = PUBLIC[name]
    text = (thing.__doc__ or "").strip()
    # A dataclass or a named tuple makes up `Name(fields)`, and an instance shows its class's.
    assert text
    assert not text.startswith(f"{name.rpartition('.')[2]}(")
    assert thing.__doc__ != type(thing).__doc__
    if inspect.isclass(thing):
        assert {x.__name__: lacking_in(x) for x in public_methods(thing) if lacking_in(x)} == {}
    elif callable(thing):
        assert lacking_in(thing) == []
        assert ">>>" in text or name.rpartition(".")[0] not in WITH_EXAMPLES


def examples_of(name):
    thing = PUBLIC[name]
    parts = [thing, *(public_methods(thing) if inspect.isclass(thing) else ())]
    return "\n\n".join(inspect.cleandoc(part.__doc__ or "") for part in parts)


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in examples_of(name)])
def test_an_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name.endswith("from_gymnax"):
        pytest.importorskip("gymnax")
    names = {"js": js, "jax": jax, "jnp": jnp, "np": np}
    test = doctest.DocTestParser().get_doctest(examples_of(name), names, name, None, None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(optionflags=flags).run(test).failed == 0
