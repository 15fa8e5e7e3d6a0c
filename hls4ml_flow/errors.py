"""The one error that users are meant to see."""

import errno
import os


class FlowError(Exception):
    """Bad input or a missing tool. The message names the cause and the remedy; commands exit 2."""


def is_full_disk(problem: object) -> bool:
    """By its wording, as libraries and other programs pass on nothing else."""
    causes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return any(os.strerror(cause) in str(problem) for cause in causes)
