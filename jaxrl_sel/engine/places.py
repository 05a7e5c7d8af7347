"""Where a sweep runs, and on which schedule."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxrl_sel.core.agent_traits import agent_traits
from jaxrl_sel.core.checks import one_of, whole
from jaxrl_sel.core.wide import on_cpu

_MAX_CORES = 4096
_USABLE = 0.8  # of a GPU's memory
_CPU_BYTES = 2**28  # for a batch on a CPU, which gains nothing from a larger one


class Place(NamedTuple):
    """A schedule, this process's devices, and the threads that drive them."""

    schedule: str
    devices: tuple[Any, ...]
    cores: int

    @property
    def batched(self) -> bool:
        return self.schedule == "batched"

    @property
    def backend(self) -> str:
        """What results record of it."""
        return f"{self.devices[0].device_kind}, {self.schedule}"

    @property
    def memory(self) -> int:
        """The bytes that a batch may take on each device."""
        limits = [(device.memory_stats() or {}).get("bytes_limit", 0) for device in self.devices]
        return int(_USABLE * min(limits)) if all(limits) else _CPU_BYTES

    def __str__(self) -> str:
        count, unit = len(self.devices), self.devices[0].device_kind.replace("cpu", "CPU device")
        if not self.batched:
            count, unit = self.cores, "CPU core"
        hosts = f" on each of {jax.process_count()} hosts" * (jax.process_count() > 1)
        return f"{count} × {unit}{hosts}, {self.schedule}"


def choose_schedule(schedule: str | None, *, cpu: bool) -> str:
    """`schedule`, or by default the one that suits the device."""
    if schedule is None:
        return "sequential" if cpu else "batched"
    return one_of("schedule", schedule, ("sequential", "batched"))


def choose_place(
    device: str | None, schedule: str | None, cores: int | None, agent: Any = None
) -> Place:
    """The place that these options of `sweep` ask for, or else the one that suits `agent`."""
    if device is None:
        cpu = on_cpu() or (schedule == "sequential" if schedule else _suits_cpu(agent))
        device = "cpu" if cpu else jax.default_backend()
    else:
        one_of("device", device, ("cpu", "gpu"))
    schedule = choose_schedule(schedule, cpu=device == "cpu")
    if device != "cpu" and schedule == "sequential":
        raise ValueError("the sequential schedule runs on the CPU only; use batched on a GPU")
    try:
        devices = tuple(jax.local_devices(backend=device))
    except RuntimeError as error:
        remedy = "install the cuda extra" if device == "gpu" else "add cpu to JAX_PLATFORMS"
        raise ValueError(
            f"JAX finds no {device.upper()} here; {remedy}, or ask for another device"
        ) from error
    cores = _all_cores() if cores is None else whole("cores", cores, 1, _MAX_CORES)
    return Place(schedule, devices, cores)


def _suits_cpu(agent: Any) -> bool:
    """Whether a part of it is `serial`, so that a GPU would wait on it, and JAX may use the CPU."""

    def is_serial(part: Any) -> bool:
        return agent_traits(part).serial

    allowed = "cpu" in (jax.config.values["jax_platforms"] or "cpu")
    return allowed and any(map(is_serial, jax.tree.leaves(agent, is_serial)))


def _all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def host_memory() -> float:
    """The bytes of this machine, or of this container if it has fewer. It is inf if unknown."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text(encoding="ascii")))
    return min(limits)
