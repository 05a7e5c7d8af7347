"""Tells a user, once in a process, that a slow sweep could leap."""

import sys
import threading
from collections.abc import Sequence

from jaxrl_sel.engine.leaping.limits import n_nodes
from jaxrl_sel.sweeping.jobs import Job

_SLOW = 3 * 10**9  # steps in all, which take a core about a minute
_MIN_HORIZON, _PER_SQUARED_NODE = 10**7, 10**4  # below these, leaping gains little

_said = threading.Event()


def suggest_leaping(jobs: Sequence[Job]) -> None:
    """Prints a line if these `jobs` have many steps to go, and all would be far faster by leaps."""
    steps = sum(len(job.unfinished) * int(job.times[-1]) for job in jobs)
    if steps >= _SLOW and not _said.is_set() and all(map(_gains, jobs)) and sys.stderr:
        _said.set()
        print(
            f'This sweep takes {steps:,} steps one by one. With schedule="leaping", or --schedule '
            "leaping, it would draw runs of the same law far sooner.",
            file=sys.stderr,
        )


def _gains(job: Job) -> bool:
    if job.times[-1] < _MIN_HORIZON:
        return False
    try:
        options = job.coverage, job.record
        trial = Job(job.label, job.env, job.learner, job.seeds, job.times, *options, leaping=True)
        trial.fit()
    except Exception:  # a refusal, or a user's code that fails in 64 bits
        return False
    return job.times[-1] >= _PER_SQUARED_NODE * n_nodes(job.env, trial.agent) ** 2
