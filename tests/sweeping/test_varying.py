"""Which options `vary` sweeps."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NewType, Optional, Union

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.sweeping.varying import combinations

Rate = float
NUMBERS = [
    *(float, float | None, None | float, Optional[float], Union[None, int, float]),  # noqa: UP007, UP045
    *(np.float32, numbers.Real, Annotated[float, "rate"], NewType("Step", float)),
    *(Literal[1, 2], Callable[[int], float] | float, float | jax.Array),
    *("float", "Optional[float]", "None | float", "Rate", "np.float32"),
]
UNCLEAR = [
    jax.Array,
    jax.Array | None,
    jax.typing.ArrayLike,
    np.ndarray,
    Any,
    "jax.Array",
    "Hidden",
]
LISTS = [list, list[float], Sequence[float] | None, Optional[tuple[int, ...]], "Sequence[float]"]  # noqa: UP045


def factory_of(annotation, default):
    def make(delta=default):
        return js.agents.ucrl2(delta)

    make.__annotations__["delta"] = annotation
    return make


def swept(factory, **options):
    return list(combinations(factory, options)) != [{}]


@pytest.mark.parametrize("annotation", NUMBERS + UNCLEAR, ids=str)
def test_a_number_is_swept_however_it_is_annotated(annotation):
    made = js.vary(factory_of(annotation, 0.05), delta=[0.1, 0.2])
    wanted = [js.agents.ucrl2(delta).describe() for delta in (0.1, 0.2)]
    assert [agent.describe() for agent in made.values()] == wanted


@pytest.mark.parametrize("annotation", NUMBERS, ids=str)
def test_a_number_needs_no_default(annotation):
    assert swept(factory_of(annotation, None), delta=[1, 2])
    assert swept(functools.partial(factory_of(annotation, None)), delta=[1, 2])


@pytest.mark.parametrize("annotation", LISTS + UNCLEAR, ids=str)
@pytest.mark.parametrize("default", [None, (1, 2), np.ones(2)], ids=str)
def test_a_list_is_not_swept_and_vary_says_so(annotation, default):
    with pytest.raises(ValueError, match="nothing to vary, as delta may take the whole list"):
        js.vary(factory_of(annotation, default), delta=[0.1, 0.2])


def test_a_tables_lists_are_passed_whole():
    assert not swept(js.envs.tabular, R=[0.1, 0.2], start=[1, 0], reward_range=(0, 2))


def test_a_list_may_hold_none_and_arrays_of_one_number():
    options = {"last_back": [None, jnp.float32(0.5), np.array(0.25)]}
    chosen = list(combinations(js.envs.river_swim, options))
    assert chosen == [{"last_back": value} for value in (None, 0.5, 0.25)]
