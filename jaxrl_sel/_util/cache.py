"""A small cache for what threads share, by a key that the caller makes."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic

from jaxrl_sel._util.pytrees import T


class LruCache(Generic[T]):
    """The last `size` values that were made."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._values: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._values:
                self._values[key] = make()
                if len(self._values) > self._size:
                    del self._values[next(iter(self._values))]
            return self._values[key]
