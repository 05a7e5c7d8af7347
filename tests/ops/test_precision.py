import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxrl_sel.counts.joint import JointSize
from jaxrl_sel.counts.models import empty_model_counts
from jaxrl_sel.counts.step import Transition
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.precision import as_count, as_real, wide
from jaxrl_sel.ops.random import gamma

MANY = 10**18 + 1  # which no float64 holds


def test_only_wide_changes_the_types_and_caches_tell_it_apart():
    @jax.jit
    def made():
        return as_count(0), as_real(0)

    with jax.enable_x64(True):
        assert [x.dtype for x in made()] == [np.int32, np.float32]
    with wide():
        assert [x.dtype for x in made()] == [np.int64, np.float64]
    assert not jax.enable_x64.value


def test_a_small_term_still_counts_in_a_vast_sum():
    @jax.jit
    def sums():
        vast = Sum.zeros((2,)).add_at(1.0, 1, times=as_count(MANY))
        later = vast.add_at(0.3, 1).add_any_at(as_real(-2.5), 0)
        return later - Sum.of(as_count([0, MANY])), later.total(), Sum.repeated(-0.1, MANY)

    with wide():
        difference, total, negative = sums()
        np.testing.assert_allclose(difference.value(), [-2.5, 0.3], rtol=1e-15)
    assert total.precise_value() == 1e18
    assert negative.precise_value() == pytest.approx(-1e17, rel=1e-15)


@pytest.mark.parametrize(
    ("options", "moments", "expected"),
    [
        ({"binary": True, "joint": JointSize((4,), 1)}, (MANY - 7,) * 2, (1e18, 1e18)),
        ({"binary": False, "crowded": np.int32([1])}, (3e17, 2e17), (3e17, 2e17)),
        ({"binary": False, "noise_scale": np.float64(3)}, (-4e9, 9e18), (-4e9, 9e17)),
        ({"binary": False, "fixed": np.full((4, 1), 0.1)}, (1e17, 1e16), (1e17, 1e16)),
    ],
)
def test_many_steps_are_recorded_with_their_moments(options, moments, expected):
    @jax.jit
    def recorded(n, moments):
        step = Transition(jnp.int32([1]), jnp.int32(0), as_real(0), jnp.int32([3]))
        counts = empty_model_counts((1, 4, 1), 2, **options).record(step, n, moments).record(step)
        return counts.counts(0).in_one_table(), counts.joint

    with wide():
        counts, joint = recorded(MANY, moments)
        assert counts.visits.ravel().tolist() == [0, MANY + 1, 0, 0]
        assert int(counts.transitions.max()) == MANY + 1
    sums = [x.precise_value()[1, 0] for x in (counts.rewards, counts.squares)]
    np.testing.assert_allclose(sums, expected, rtol=1e-15)
    if joint is not None:
        assert np.asarray(joint.following).max() == np.asarray(joint.visits).max() == MANY + 1
        assert np.asarray(joint.reward_sums.ones).max() == MANY - 7


def test_gamma_draws_have_their_spread_at_a_vast_shape():
    names = np.arange(4096, dtype=np.int32), np.zeros(4096, np.int32)
    with wide():
        drawn = jax.jit(gamma)(np.uint32([1, 2]), np.full(4096, 1e18), names, 4096)
    assert stats.kstest((np.asarray(drawn) - 1e18) / 1e9, "norm").pvalue > 1e-3
