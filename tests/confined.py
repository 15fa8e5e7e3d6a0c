"""Commands in processes of their own, short of memory or disk, or killed part of the way.

One interpreter imports the package, and forks for each command.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib import import_module
from itertools import count
from typing import NamedTuple

CPU_SECONDS = 30
"""A command that takes longer counts as hung, and is killed."""


class Ended(NamedTuple):
    status: int
    """Negative for a signal."""
    output: str

    @property
    def is_refusal(self):
        last = self.output.strip().rpartition("Error: ")
        return self.status == 2 and last[1] and "Traceback" not in last[0] and len(last[2]) < 1000


@contextmanager
def confining(*frameworks):
    """Yields a function that runs a command. Frameworks take more than 2 GB of address space."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"HLS4ML_FLOW_DEBUG": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, __file__, *frameworks]
    with subprocess.Popen(command, env=environment, **pipes) as server:

        def ask(*arguments, **limits):
            limits = {"memory": (12 if frameworks else 2) * 10**9} | limits
            print(json.dumps([list(map(str, arguments)), limits]), file=server.stdin, flush=True)
            return Ended(*json.loads(server.stdout.readline()))

        yield ask


def run(arguments, memory, file_bytes=None, cache=None, kill_at=None):
    """`kill_at` is an audit event, and how many of them to let pass."""
    from hls4ml_flow.cli import main

    signal.alarm(20 * CPU_SECONDS)
    for kind, limit in (("CPU", CPU_SECONDS), ("AS", memory), ("FSIZE", file_bytes), ("CORE", 0)):
        if limit is not None:
            resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (limit, limit))
    if cache:
        os.environ["HLS4ML_FLOW_CACHE"] = cache
    if kill_at:
        passed = count()

        def kill(event, _):
            if event == kill_at[0] and next(passed) == kill_at[1]:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(kill)
    return main(arguments)


def serve():
    for module in ("commands.build", "commands.verify", "commands.score", "importers.model"):
        import_module(f"hls4ml_flow.{module}")
    for framework in sys.argv[1:]:
        import_module(framework)
    for line in sys.stdin:
        arguments, limits = json.loads(line)
        with tempfile.TemporaryFile() as output:
            if not (child := os.fork()):
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
                status = 99
                try:
                    status = run(arguments, **limits)
                except SystemExit as usage:
                    status = usage.code
                except BaseException:
                    sys.excepthook(*sys.exc_info())
                finally:
                    sys.stdout.flush()
                    os._exit(status)
            _, ending = os.waitpid(child, 0)
            output.seek(0)
            text = output.read().decode(errors="replace")
        ended = os.waitstatus_to_exitcode(ending), text
        print(json.dumps(ended), flush=True)


if __name__ == "__main__":
    serve()
