import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl_sel.ops.indexing import at
from jaxrl_sel.ops.kernel import one_kernel


def test_unused_and_large_constant_inputs_do_not_abort():
    table = np.arange(10_000, dtype=np.int32)

    def total(unused):
        def step(i, carry):
            return carry + at(table, i) + 0 * at(unused, i)

        return one_kernel(jax.lax.fori_loop, 0, 100, step, 0)

    assert jax.jit(total)(table) == 4950


@pytest.mark.parametrize(
    "operation",
    [
        jnp.sort,
        lambda x: x - x.sum(),
        lambda x: x.at[jnp.array([1, 1, 2])].add(1),
        lambda x: (x.reshape(64, 64) @ jnp.eye(64)).ravel(),
        lambda x: jnp.cumsum(x) % 7,
        lambda x: x + jnp.argmax(x),
    ],
)
def test_any_operation_gives_what_a_plain_loop_gives(operation):
    def loop(x):
        return jax.lax.fori_loop(0, 2, lambda i, x: operation(x), x)

    x = np.random.default_rng(0).integers(-3, 4, 4096).astype(np.float32)
    np.testing.assert_array_equal(jax.jit(lambda x: one_kernel(loop, x))(x), loop(x))
