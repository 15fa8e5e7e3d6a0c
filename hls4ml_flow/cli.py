"""The `hls4ml-flow` command."""

import os
import signal
import sys
import tomllib
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

import hls4ml_flow
from hls4ml_flow.arguments import COMMANDS, FUNCTIONS, parser
from hls4ml_flow.data.paths import expanded
from hls4ml_flow.errors import FlowError

GATE_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as for Ctrl-C.
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except FlowError as error:
        print(f"Error: {error}", file=sys.stderr)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = "Check the path, its permissions and the free space."
        print(f"Error: {where}{error.strerror or error}. {remedy}", file=sys.stderr)
    except MemoryError:
        print("Error: Out of memory. Use fewer rows or a smaller model.", file=sys.stderr)
    except Exception as error:  # Python's own status would be 1, which means that the gate failed.
        if os.environ.get("HLS4ML_FLOW_DEBUG"):
            raise
        remedy = "Please report it, with what HLS4ML_FLOW_DEBUG=1 prints."
        print(f"Internal error: {error!r}. {remedy}", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    return BAD_INPUT


def _run(argv: list[str]) -> int:
    root = parser()
    options = vars(root.parse_args([*argv, *_configured(argv)]))
    command = options.pop("command")
    if options.pop("version", False):
        from importlib.metadata import version

        print(f"hls4ml-flow {version('hls4ml-flow')}")
        return 0
    if command is None:
        root.print_help()
        return BAD_INPUT
    options.pop("config", None)
    return _show(command, getattr(hls4ml_flow, FUNCTIONS.get(command, command))(**options), options)


def _show(command: str, result: Any, options: dict[str, Any]) -> int:
    if command in ("verify", "inspect", "evaluate", "explore"):
        result.show()
    if command == "verify":
        return 0 if result.passed else GATE_FAILED
    if command == "inspect":
        return BAD_INPUT if result.unsupported else 0
    if command == "score":
        print(
            f"Wrote {options['out']}: {result.total():,} rows, of which {result['healthy']:,} are "
            f"healthy, {result['alarm']:,} alarm and {result['other']:,} have another status."
        )
    elif command == "bitstream":
        return 0 if result is None or result.met_timing else GATE_FAILED
    elif command == "doctor":
        for name, found, required, detail in result:
            print(f"{'ok' if found else 'MISSING' if required else 'absent':8}{name:22}{detail}")
        return BAD_INPUT if any(f.required and not f.found for f in result) else 0
    return 0


def _configured(argv: list[str]) -> list[str]:
    """The options in `--config` that the command line does not give itself, as arguments."""
    finder = ArgumentParser(prog="hls4ml-flow", add_help=False, allow_abbrev=False)
    finder.add_argument("--config", type=expanded)
    path = finder.parse_known_args(argv)[0].config
    if path is None or argv[0] not in COMMANDS:
        return []
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FlowError(f"{path} is not valid TOML: {error}. Correct it.") from error
    for name, table in tables.items():
        if name not in COMMANDS or not isinstance(table, dict):
            raise FlowError(f"{path} has {name!r} at its top. Put options under [{argv[0]}].")
    known = dict(COMMANDS[argv[0]][1])
    given = {argument.partition("=")[0] for argument in argv}
    arguments = []
    for key, value in tables.get(argv[0], {}).items():
        if (flag := f"--{key.replace('_', '-')}") not in known:
            raise FlowError(f"{path} sets {key!r}, which `{argv[0]}` does not take. See --help.")
        items = [str(item) for item in (value if isinstance(value, list) else [value])]
        if flag in given or value is False:
            continue
        if value is True:
            arguments.append(flag)
        else:
            arguments += [flag, *items] if "nargs" in known[flag] else [f"{flag}={','.join(items)}"]
    return arguments
