"""Where a sweep runs, and on which schedule."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxrl_sel._util.checks import one_of, whole
from jaxrl_sel.core.agent_traits import agent_traits, is_blockwise
from jaxrl_sel.ops.vectorised import on_cpu

_MAX_CORES = 4096
_GPU_RUNS, _GPU_STEPS = 1024, 4 * 10**9  # about where an H100 overtakes 8 to 16 cores
_USABLE = 0.8  # of a GPU's memory
_CPU_BYTES = 2**28  # for a batch on a CPU, which gains nothing from a larger one


class Work(NamedTuple):
    """A fitted agent, how many runs could share its batches, and the steps of each."""

    agent: Any
    n_runs: int
    horizon: int


class Placement(NamedTuple):
    """A schedule, this process's devices, the threads that drive them, and why not a GPU."""

    schedule: str
    devices: tuple[Any, ...]
    cores: int
    reason: str = ""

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
        because = f" ({self.reason})" if self.reason else ""
        return f"{count} × {unit}{hosts}, {self.schedule}{because}"


def choose_schedule(schedule: str | None, *, cpu: bool) -> str:
    """`schedule`, or by default the one that suits the device."""
    if schedule is None:
        return "sequential" if cpu else "batched"
    return one_of("schedule", schedule, ("sequential", "batched", "leaping"))


def choose_placement(
    device: str | None, schedule: str | None, cores: int | None, work: Work | None = None
) -> Placement:
    """The place that these options of `sweep` ask for, or else the one that suits the `work`."""
    reason = ""
    if device is None:
        if not (on_cpu() or schedule) and work is not None:
            reason = _reason_for_cpu(work)
        cpu = on_cpu() or schedule in ("sequential", "leaping") or reason
        device = "cpu" if cpu else jax.default_backend()
    else:
        one_of("device", device, ("cpu", "gpu"))
    schedule = choose_schedule(schedule, cpu=device == "cpu")
    if device != "cpu" and schedule != "batched":
        raise ValueError(f"the {schedule} schedule runs on the CPU only; use batched on a GPU")
    try:
        devices = tuple(jax.local_devices(backend=device))
    except RuntimeError as error:
        remedy = "install the cuda extra" if device == "gpu" else "add cpu to JAX_PLATFORMS"
        raise ValueError(
            f"JAX finds no {device.upper()} here; {remedy}, or ask for another device"
        ) from error
    cores = all_cores() if cores is None else whole("cores", cores, 1, _MAX_CORES)
    return Placement(schedule, devices, cores, reason)


def _reason_for_cpu(work: Work) -> str:
    """Why the CPU would finish `work` sooner than a GPU, or "" if it would not or may not be used.

    The rule reads no clock and no hardware, so that a sweep always gives the same runs.
    """

    def is_serial(part: Any) -> bool:
        return agent_traits(part).serial

    if "cpu" not in (jax.config.values["jax_platforms"] or "cpu"):
        return ""
    if any(map(is_serial, jax.tree.leaves(work.agent, is_serial))):
        return "an agent that learns classes as published is slow on a GPU"
    if not is_blockwise(work.agent):
        return "an agent that learns at every step is slow on a GPU"
    if work.n_runs < _GPU_RUNS:
        return f"a GPU needs {_GPU_RUNS:,} runs to keep it busy"
    if work.n_runs * work.horizon < _GPU_STEPS:
        return f"a GPU needs {_GPU_STEPS:,} steps in all to repay its compilation"
    return ""


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def host_memory() -> float:
    """The bytes of this machine, or of this container if it has fewer. It is inf if unknown."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text(encoding="ascii")))
    return min(limits)
