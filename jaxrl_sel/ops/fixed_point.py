"""Running sums that do not drift, whatever the order of addition."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.ops.indexing import add, at, reduce_sum
from jaxrl_sel.ops.precision import as_count, as_real, is_wide

BITS = 30
UNIT = 2.0**-BITS
_WORD = 2.0**32 * UNIT
_ONE_BITS = np.float32(1).view(np.uint32)


@pytree
class Sum:
    """Sums of terms in [-1, 1], as 64-bit counts of `UNIT`.

    A float32 total stops growing after some millions of terms, and depends on their order. Whole
    numbers do neither. Each is held in two words, so that it works with JAX's x64 mode off.
    On the leaping schedule, sums have the same methods but 64-bit words, and reach 9e18.

    Attributes:
      high: [...] int32.
      low: [...] uint32.
    """

    high: Array
    low: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...] = ()) -> "Sum":
        """Empty sums.

        Args:
          shape: of the table.

        Returns:
          A table of sums that are all 0.
        """
        if is_wide():
            return _split(jnp.zeros(shape))
        return cls(jnp.zeros(shape, np.int32), jnp.zeros(shape, np.uint32))

    @classmethod
    def over(cls, terms: Array) -> "Sum":
        """Add up terms along their last axis.

        Args:
          terms: [..., N] each in [-1, 1], with N at most 2**15.

        Returns:
          [...] their sums.
        """
        if is_wide():
            return _split(reduce_sum(as_real(terms), -1))
        return cls.over_units(_units(terms))

    @classmethod
    def over_units(cls, units: Array) -> "Sum":
        """`over`, for terms that are already whole numbers of `UNIT`.

        Args:
          units: [..., N] int32.

        Returns:
          [...] their sums.
        """
        return _in_halves(lambda half: half.sum(-1, dtype=np.int32), units)

    @classmethod
    def through(cls, add_up: Callable[[Array], Array], terms: Array) -> "Sum":
        """Add up terms by any integer operation, such as a scatter or a running sum.

        Args:
          add_up: a linear map that sums up to 2**15 integers into each output.
          terms: each in [0, 1]. They are rounded as by `add_at`.

        Returns:
          What `add_up` would give on the terms, without overflow.
        """
        return _in_halves(add_up, _rounded(terms).astype(np.int32))

    @classmethod
    def of(cls, value: Number) -> "Sum":
        """Sums that have reached given values.

        Args:
          value: [...] each at least 0.

        Returns:
          [...] the sums.
        """
        if is_wide():
            return _split(value)
        high, rest = jnp.divmod(jnp.asarray(value, np.float32), _WORD)
        return cls(high.astype(np.int32), (rest / UNIT).astype(np.uint32))

    @classmethod
    def repeated(cls, value: Number, times: Array) -> "Sum":
        """The sum of many equal terms, without adding them one by one.

        Args:
          value: [...] the term, in [-1, 1].
          times: [...] how many there are.

        Returns:
          [...] the products.
        """
        if is_wide():
            return _product(value, times)
        return cls.repeated_units(_units(value), times)

    @classmethod
    def repeated_units(cls, units: Array, times: Array) -> "Sum":
        """`repeated`, for a term that is already a whole number of `UNIT`.

        Args:
          units: [...] the term, in int32.
          times: [...] how many there are.

        Returns:
          [...] the products.
        """
        a, b = units.astype(np.uint32), times.astype(np.uint32)
        a1, a0, b1, b0 = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
        high = (a1 * b1 - jnp.where(units < 0, b, 0)).astype(np.int32)  # `a` is then 2**32 too much
        return Sum(high, a0 * b0) + _shifted(a1 * b0) + _shifted(a0 * b1)

    def __add__(self, other: "Sum") -> "Sum":
        low = self.low + other.low
        return Sum(self.high + other.high + (low < other.low), low)

    def __sub__(self, other: "Sum") -> "Sum":
        return Sum(self.high - other.high - (self.low < other.low), self.low - other.low)

    def at(self, *index: Number) -> "Sum":
        """Read one entry of the table.

        Args:
          *index: a scalar for each leading axis.

        Returns:
          The sum there.
        """
        return type(self)(at(self.high, *index), at(self.low, *index))

    def add_at(self, value: Array, *index: Number, times: Number = 1) -> "Sum":
        """Add a term to one entry of the table, or a block of terms to theirs.

        Args:
          value: in [0, 1]. It is rounded to a multiple of 2**-23.
          *index: a scalar for each leading axis, or arrays [N] for a block.
          times: how often to add a single term.

        Returns:
          The updated table.
        """
        if np.ndim(index[0]):  # a block of steps
            zeros = jnp.zeros_like(self.high)
            return self + Sum.through(lambda half: add(zeros, half, *index), value)
        if isinstance(times, int) and times == 1:
            return self._add_words(None, _rounded(value), index)
        product = Sum.repeated_units(_rounded(value), jnp.int32(times))
        return self._add_words(product.high, product.low, index)

    def add_any_at(self, value: Array, *index: Number) -> "Sum":
        """`add_at`, for terms of either sign that may lie outside [0, 1]. It is slower.

        Args:
          value: any number, so long as the sums stay below 2**33 in size.
          *index: as in `add_at`.

        Returns:
          The updated table.
        """
        words = jnp.floor(value / _WORD)
        high, low = words.astype(np.int32), ((value - words * _WORD) / UNIT).astype(np.uint32)
        if not np.ndim(index[0]):
            return self._add_words(high, low, index)
        zeros = jnp.zeros_like(self.high)
        raised = Sum(add(self.high, high, *index), self.low)
        return raised + _in_halves(lambda half: add(zeros, half, *index), low)

    def _add_words(self, high: Array | None, low: Array, index: tuple[Number, ...]) -> "Sum":
        lows = add(self.low, low, *index)
        # The carry reads the updated table: reading the old one would copy it at every step.
        carry = at(lows, *index) < low
        return Sum(add(self.high, carry if high is None else high + carry, *index), lows)

    def total(self) -> "Sum":
        """Add up the whole table.

        Returns:
          One sum.
        """
        return lax.reduce(self, Sum.zeros(), Sum.__add__, range(self.low.ndim))

    def carried(self) -> "Sum":
        """Carry between sums [D] that are the digits of one number in base 2**30, highest first.

        Returns:
          The same number, with every digit but the first at most 1/2 in size, so that adding them
          up in floats cancels nothing.
        """
        if len(self.low) == 1:
            return self
        digits, half = [self.at(i) for i in range(len(self.low))], Sum.of(0.5)
        for i in range(len(digits) - 1, 0, -1):
            high, low = (raised := digits[i] + half).high, raised.low
            digits[i] = Sum(jnp.zeros_like(high), low & (2**BITS - 1)) - half
            digits[i - 1] += Sum(high >> BITS, high.astype(np.uint32) << (32 - BITS) | low >> BITS)
        return jax.tree.map(lambda *words: jnp.stack(words), *digits)

    def value(self) -> jax.Array:
        """Read the sums.

        Returns:
          [...] their values in float32.
        """
        low = jnp.asarray(self.low).astype(np.int32)  # signed, so small negative sums stay precise
        return (self.high + (low < 0)).astype(np.float32) * _WORD + low.astype(np.float32) * UNIT

    def precise_value(self) -> np.ndarray:
        """Read the sums on the host.

        Returns:
          [...] their values in float64.
        """
        return np.asarray(self.high) * _WORD + np.asarray(self.low) * UNIT


@pytree
class WideSum(Sum):
    """The `Sum` that `zeros`, `of`, `over` and `repeated` make within `precision.wide`.

    `high` adds up the terms' whole parts in int64, and `low` their fractions in float64. So one
    more reward still counts in a total of 1e18, and two such totals have a precise difference.
    """

    def __add__(self, other: Sum) -> Sum:
        return WideSum(self.high + other.high, self.low + other.low)

    def __sub__(self, other: Sum) -> Sum:
        return WideSum(self.high - other.high, self.low - other.low)

    def add_at(self, value: Array, *index: Number, times: Number = 1) -> Sum:
        single = isinstance(times, int) and times == 1
        term = _split(value) if single else _product(value, times)
        return WideSum(add(self.high, term.high, *index), add(self.low, term.low, *index))

    def add_any_at(self, value: Array, *index: Number) -> Sum:
        return self.add_at(value, *index)

    def total(self) -> Sum:
        return jax.tree.map(lambda words: reduce_sum(words.ravel()), self)

    def value(self) -> jax.Array:
        return as_real(self.high) + as_real(self.low)

    def precise_value(self) -> np.ndarray:
        return np.asarray(self.high) + np.asarray(self.low)


def _split(value: Number) -> Sum:
    whole = as_count(value)
    return WideSum(whole, as_real(value - whole))


def _product(value: Number, times: Number) -> Sum:
    # A float holds each part of the count exactly, so rewards of 1 add up exactly.
    rest = as_count(times) & 0xFFFFFFFF
    return _split(as_real(value) * (times - rest)) + _split(as_real(value) * rest)


def _units(value: Number) -> jax.Array:
    return (jnp.asarray(value, np.float32) / UNIT).astype(np.int32)


def _rounded(value: Number) -> jax.Array:
    # The fraction bits of 1 + value are the term: far cheaper than a cast, which saturates.
    return (lax.bitcast_convert_type(1 + jnp.float32(value), np.uint32) - _ONE_BITS) << 7


def _in_halves(add_up: Callable[[Array], Array], units: Array) -> Sum:
    upper, lower = add_up(units >> 16), add_up(units & 0xFFFF)
    return _shifted(upper) + Sum(jnp.zeros_like(lower), lower.astype(np.uint32))


def _shifted(count: Array) -> Sum:
    """`count` times 2**16 units."""
    return Sum((count >> 16).astype(np.int32), (count << 16).astype(np.uint32))
