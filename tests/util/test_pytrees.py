import jax

from jaxrl_sel.core import pytree


def test_classes_with_like_fields_never_share_a_compiled_program():
    def made(number):
        return pytree(type("Like", (), {"number": number, "__annotations__": {"x": float}}))(0.0)

    assert jax.tree.structure(made(0)) != jax.tree.structure(made(1))
    add = jax.jit(lambda like: like.x + like.number)
    assert [add(made(number)) for number in range(30)] == list(range(30))
