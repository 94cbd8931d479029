"""Fit a compute job to the hardware it is given, and see it through.

Every answer comes from the `allot` command, which is installed beside this package.
"""

from typing import TYPE_CHECKING

from ._command import AllotError
from ._here import Lease, job, lease, node, stop_requested
from ._submission import Submission, attach, submit
from ._values import Job, JobStatus, Node

if TYPE_CHECKING:
    from ._executor import Executor
else:

    def __getattr__(name):
        # A task that only asks for its CPUs should not pay for loading threads and pickles.
        if name != "Executor":
            raise AttributeError(f"module 'allot' has no attribute {name!r}")
        from ._executor import Executor

        return Executor


__all__ = [
    "AllotError",
    "Executor",
    "Job",
    "JobStatus",
    "Lease",
    "Node",
    "Submission",
    "attach",
    "job",
    "lease",
    "node",
    "stop_requested",
    "submit",
]
