"""Sweeps over several hosts. Each runs a part of the seeds, and then they exchange results."""

import atexit
import io
import itertools
import time
from dataclasses import replace
from functools import cache
from typing import Any

import jax
import numpy as np
from jax._src import distributed  # JAX has no public way to its key-value store

from jaxrl_sel.results.merging import merge
from jaxrl_sel.results.results import Results, load

_CHUNK = 2**21  # bytes that a host sends at once
_TRANSFER_MS = 3_600_000  # to fetch a chunk that is already there
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.5  # seconds
_DATA, _SIZES, _EXITING = "jaxrl_sel/data", "jaxrl_sel/sizes", "jaxrl_sel/exiting"
_gatherings = itertools.count()


def connect(coordinator: str | None, process: tuple[int, int] | None) -> None:
    """Join the other hosts: at `coordinator`, as `process` I of N, or as SLURM or MPI say."""
    if (coordinator is None) != (process is None):
        raise ValueError("--coordinator and --process go together")
    try:
        if process is None:
            jax.distributed.initialize()
        else:
            jax.distributed.initialize(
                coordinator,
                num_processes=process[1],
                process_id=process[0],
                cluster_detection_method="deactivate",
                coordinator_bind_address=coordinator,
            )
    except (RuntimeError, ValueError) as error:
        raise ValueError(
            f"cannot join the other hosts ({error}); "
            "outside SLURM and MPI, pass --coordinator HOST:PORT and --process I/N"
        ) from error


def connected() -> bool:
    return jax.distributed.is_initialized()


def local_seeds(seeds: np.ndarray) -> np.ndarray:
    """This host's seeds, which may be none. From now on it waits for the other hosts at exit."""
    if jax.process_count() > 1:
        _wait_at_exit(jax.process_index(), jax.process_count())
    return seeds[jax.process_index() :: jax.process_count()]


def is_first() -> bool:
    """Whether this is the host that writes."""
    return jax.process_index() == 0


def gathered(local: list[Results]) -> list[Results]:
    """The `local` results of every host, which has one or none. It waits as long as they take.

    They go through the coordinator's key-value store, since JAX's collectives time out.
    """
    store, number, file = _store(), next(_gatherings), io.BytesIO()
    for results in local:
        results.save(file)
    data, this_host = file.getbuffer(), jax.process_index()
    for start in range(0, len(data), _CHUNK):
        chunk = bytes(data[start : start + _CHUNK])
        store.key_value_set_bytes(f"{_DATA}/{number}/{this_host}/{start}", chunk)
    sizes = _barrier(f"{_SIZES}/{number}", this_host, jax.process_count(), len(data))
    store.key_value_delete(f"{_DATA}/{number - 1}/{this_host}")  # which every host has now read

    def fetch(host: int, size: int) -> Results:
        keys = (f"{_DATA}/{number}/{host}/{start}" for start in range(0, size, _CHUNK))
        chunks = (store.blocking_key_value_get_bytes(key, _TRANSFER_MS) for key in keys)
        return load(io.BytesIO(b"".join(chunks)))

    parts = [fetch(host, size) for host, size in sorted(sizes.items()) if size]
    try:
        merge(replace(part, shard=None) for part in parts)  # for its checks
    except ValueError as error:
        raise ValueError(f"the hosts ran different sweeps: {error}") from error
    return parts


@cache
def _wait_at_exit(host: int, n_hosts: int) -> None:
    """Make this `host` wait for the rest before JAX's shutdown, which gives them five minutes."""

    def leave() -> None:
        if connected():
            _barrier(_EXITING, host, n_hosts)

    atexit.register(leave)  # the last to be registered runs first


def _barrier(name: str, host: int, n_hosts: int, value: int = 0) -> dict[int, int]:
    """The `value` of each host, once all have come to the barrier of this `name`.

    It polls, so that Ctrl-C still works. JAX notices a host that dies, from its heartbeats.
    """
    _store().key_value_set(f"{name}/{host}", str(value))
    pause = _FIRST_PAUSE
    while True:
        exiting, arrived = _posted(_EXITING), _posted(name)
        if len(arrived) == n_hosts:
            return arrived
        for other in exiting.keys() - arrived.keys():
            raise ConnectionError(f"host {other} ended without finishing this sweep; see its log")
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def _posted(name: str) -> dict[int, int]:
    entries = _store().key_value_dir_get(name)
    return {int(key.rpartition("/")[2]): int(value) for key, value in entries}


def _store() -> Any:
    return distributed.global_state.client
