"""The one error that users are meant to see."""

import errno
import os
import resource


class FlowError(Exception):
    """Bad input or a missing tool. The message names the cause and the remedy; commands exit 2."""


def unloadable(what: str, cause: str) -> FlowError:
    """For a framework that is installed, but fails while it is being imported."""
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    if cap == resource.RLIM_INFINITY:
        return FlowError(f"{what} failed to load ({cause}). Free some memory, or install it again.")
    return FlowError(
        f"{what} failed to load with the address space limited to {cap / 1e9:.1f} GB ({cause}). "
        "Raise `ulimit -v`, or lift it."
    )


def is_full_disk(problem: object) -> bool:
    """By its wording, as libraries and other programs pass on nothing else."""
    causes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return any(os.strerror(cause) in str(problem) for cause in causes)
