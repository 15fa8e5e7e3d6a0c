"""The command line's shape. Each option is a keyword of the function of the same name, and takes
its default from there, so this module imports nothing slow.
"""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from typing import Any


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _sizes(text: str) -> list[int]:
    return [int(size) for size in _names(text)]


def _numbers(text: str) -> list[float]:
    return [float(number) for number in _names(text)]


def _bands(text: str) -> int | list[float]:
    return _numbers(text) if "," in text else int(text)


def _option(
    flag: str, metavar: str, text: str, kind: Callable[[str], Any] = str, **more: Any
) -> tuple[str, dict[str, Any]]:
    return flag, {"metavar": metavar, "help": text, "type": kind, **more}


def _choice(flag: str, choices: str, text: str, **more: Any) -> tuple[str, dict[str, Any]]:
    return flag, {"choices": choices.split(), "help": text, **more}


def _switch(flag: str, text: str, **more: Any) -> tuple[str, dict[str, Any]]:
    return flag, {"action": "store_true", "help": text, **more}


_FOLDER = _option("folder", "DIR", "a folder from `build`")
_DATA = _option("data", "DATA", "one or more tables, arrays or recordings", nargs="+")
_SEED = _option("--seed", "N", "of everything random", int)
_RATE = _option("--false-alarm-rate", "SHARE", "of healthy rows that may alarm", float)
_RELEARN = _switch("--relearn", "learn every machine's baseline from these rows")
_LABEL = _option("--label", "COL", "0 or empty means healthy")
_ROLES = [
    _option("--features", "A,B,C", "the inputs or channels, in order", _names, action="extend"),
    _option("--ignore", "COL", "a column that is no feature", _names, action="extend"),
    _option("--condition", "COL", "an operating condition; repeatable", _names, action="extend"),
    _option("--unit", "COL", "which machine a row is from"),
    _LABEL,
]
_WAVEFORMS = [
    _option("--hop", "N", "samples from one window to the next; half a window by default", int),
    _option("--sample-rate", "HZ", "of waveforms, where their files do not say", float),
    _option("--bands", "N|EDGES", "how many frequency bands, or their edges", _bands),
    _choice("--spacing", "linear log mel", "of the bands"),
    _option("--orders", "COL", "the shaft speed that the bands follow"),
    _choice("--speed-unit", "rpm hz", "of that column"),
    _switch("--statistics", "add each channel's RMS, crest factor and kurtosis"),
    _option("--envelope", "LOW,HIGH", "add the envelope spectrum of this band, in hertz", _numbers),
    _option("--envelope-bands", "N|EDGES", "as --bands, for the envelope spectrum", _bands),
    _option("--full-scale", "X", "the sample at which the sensor clips", _numbers),
    _option("--recording", "COL", "changes where a table's next recording starts"),
]
_SEQUENCE = _option("--sequence", "N", "windows of waveform that make one input", int)
_WINDOW = _option("--window", "N", "samples in a window, or a table's rows in one input", int)
_FEATURES = [
    _DATA,
    _option("--out", "CSV", "the file to write", required=True),
    *_ROLES,
    _option("--window", "N", "samples in a window", int),
    *_WAVEFORMS,
]
_TRAIN = [
    _DATA,
    _option("--out", "MODEL_DIR", "the folder to write", required=True),
    *_ROLES,
    _option("--calibration", "DATA", "rows for the thresholds, in place of held-out ones"),
    *_WAVEFORMS,
    _SEQUENCE,
    _choice("--conditioning", "regression regime global", "how conditions are removed"),
    _switch(
        "--no-interpolate",
        "add no regimes between trained ones",
        dest="interpolate",
        action="store_false",
    ),
    _switch("--discover-regimes", "find regimes in the features"),
    _switch("--keep-outliers", "train on every healthy row, however far from the others"),
    _option("--baseline-rows", "N", "that each machine learns its baseline from; 0 for none", int),
    _option("--smoothing-shift", "K", "smooth each machine by a factor of 2^-K", int),
    _choice("--form", "dense conv lstm gru", "the kind of layers"),
    _WINDOW,
    _choice("--model", "ae vae", "the kind of autoencoder"),
    _option("--hidden", "N,N", "the encoder's hidden layers, mirrored in the decoder", _sizes),
    _option("--latent", "N", "the bottleneck's size", int),
    _switch("--conditional", "give the network the condition as well"),
    _choice("--likelihood", "mse bce gaussian", "of the reconstruction"),
    _option("--beta", "X", "the weight of a VAE's KL term", float),
    _option("--prior-components", "N", "of a VAE's mixture prior", int),
    _option("--fleet-variation", "X", "how much differences between machines weigh", float),
    _option("--mi-penalty", "X", "on information about the condition in the latent", float),
    _option("--adversary", "X", "the weight of an adversary that seeks the condition", float),
    _option("--steps", "N", "of the optimiser", int),
    _option("--learning-rate", "X", "of the optimiser", float),
    _choice("--score", "sum reconstruction latent nll", "what the health score is"),
    _option("--latent-share", "SHARE", "of the summed score", float),
    _option("--holdout", "SHARE", "of healthy rows kept for the thresholds", float),
    _RATE,
    _option("--warning-rate", "SHARE", "of healthy rows that may warn", float),
    _SEED,
]
_MODEL = [
    _option("model", "MODEL", "an ONNX, Keras or PyTorch file, or a folder from `train`"),
    _option("--decoder", "FILE", "the second half, if MODEL is only the encoder"),
    _option("--arch", "FILE.py:CLASS", "the module that a PyTorch state dict belongs to"),
    _option("--input-shape", "N,N", "of one input, where the file does not say", _sizes),
    _WINDOW,
    _choice("--time-axis", "first last", "where the rows lie in one input, if that cannot be told"),
    _option("--output", "NAME", "the reconstruction, where that cannot be told"),
    _option("--z-mean", "NAME", "a VAE's mean, where that cannot be told"),
]
_FLOAT_MONITOR = [
    *_MODEL,
    _option("--data", "DATA", "rows from every operating condition", nargs="+"),
    *_ROLES,
    *_WAVEFORMS,
    _SEQUENCE,
    _option("--scaler", "FILE", "your preprocessing: .npz or JSON with mean and scale"),
    _option("--kl-weight", "X", "add this much of a VAE's KL term to the score", float),
    _option("--threshold", "X", "one threshold for all conditions", float),
    _RATE,
]
_TARGET = [
    _option("--board", "BOARD", "size the design to fit this board: a name, or a .toml file"),
    _option("--clock", "MHZ", "the clock that times refer to", float),
]
_EXPLORE = [
    *_FLOAT_MONITOR,
    _option("--out", "DIR", "the folder for the table and the plot; `exploration` by default"),
    _option("--multipliers", "N,N", "the engine sizes to try", _sizes),
    _option("--tolerances", "SHARE,SHARE", "the score errors to try", _numbers),
    *_TARGET,
    _option("--jobs", "N", "to run at once; one for each core by default", int),
    _option("--scheduler", "ADDRESS", "run the jobs on this Dask cluster"),
    _SEED,
]
_BUILD = [
    *_FLOAT_MONITOR,
    _option("--out", "DIR", "the folder to write", required=True),
    _option("--multipliers", "N", "the most that the network may use", int),
    _option("--latency", "TIME", "the smallest engine this quick: 3us, or cycles"),
    _option("--rate", "HZ", "the smallest engine that takes this many rows a second", float),
    _switch("--unrolled", "logic for every weight, and a result in every cycle"),
    *_TARGET,
    _option("--like", "DIR", "make an update for the hardware of this deployed build"),
    _option("--spare-bits", "N", "widen the hardware, to leave room for later updates", int),
    _switch("--fit-weights", "narrow the weights even where rows are few"),
    _switch("--fine-tune", "take longer, for narrower weights"),
    _option("--tolerance", "SHARE", "the score error that the gate allows", float),
    _option("--max-bits", "N", "the widest values and weights", int),
    _option("--debounce", "N/M", "alarm on N of the last M rows"),
    _option("--watchdog", "SECONDS", "without a row that count as silence; 0 is off", float),
    _option("--machines", "N", "that one IP serves", int),
    _option("--name", "NAME", "the top module is NAME_monitor"),
    _SEED,
]
_ON_BOARD = [
    _FOLDER,
    _option("--board", "BOARD", "a name, or a .toml file; by default the build's own"),
    _option("--clock", "MHZ", "in place of the build's or the board's", float),
    _option("--samples", "SOURCE", "uart (the default), i2s, or i2s-master to make its clocks"),
    _option("--sample-bits", "N", "of each I2S sample, from 16 to 24 (the default)", int),
]
_MONITOR = [
    _FOLDER,
    _option("port", "PORT", "the board's serial port, such as /dev/ttyUSB1"),
    _option(
        "--data", "DATA", "rows or waveforms to send; without them, watch the board", nargs="+"
    ),
    _switch("--learn", "begin each machine's baseline with its first row"),
    _option("--set", "NAME=VALUE", "conditions, for a board that samples by I2S", nargs="+"),
    _option("--slot", "N", "the machine, for a board that samples by I2S", int),
    _switch("--update", "first load this build's model into the board"),
    _option("--rate", "HZ", "rows to send, or looks to take, each second", float),
    _option("--count", "N", "stop after this many", int),
    _option("--baud", "N", "if the board's file changes it", int),
]
COMMANDS = {
    "train": ("train an autoencoder on healthy rows", _TRAIN),
    "features": ("write the features of waveforms as a table", _FEATURES),
    "inspect": ("list a model's layers, size, boards and unsupported pieces", _MODEL),
    "explore": ("plot latency against area and score error, over many designs", _EXPLORE),
    "build": ("quantize a model, and write its HLS project and Verilog IP", _BUILD),
    "verify": (
        "simulate a build, and check it against the float model in every condition",
        [_FOLDER, _option("--data", "DATA", "other rows than it was built from", nargs="+")],
    ),
    "score": (
        "score rows with a build",
        [
            _FOLDER,
            _DATA,
            _option("--out", "CSV", "the file to write", required=True),
            _choice("--with", "float fixed hls rtl", "what computes the scores", dest="using"),
            _RELEARN,
        ],
    ),
    "evaluate": (
        "measure detection on labelled rows, beside simpler methods",
        [
            _FOLDER,
            _DATA,
            _LABEL,
            _option("--wear", "COL", "rises with wear"),
            _RELEARN,
            _RATE,
            _SEED,
        ],
    ),
    "ip": ("package a build's RTL as Vivado IP again, after an edit", [_FOLDER]),
    "project": ("write a board's project, without running it", _ON_BOARD),
    "bitstream": ("write a board's project, and run it to a bitstream", _ON_BOARD),
    "monitor": ("show live scores from a board on a serial port", _MONITOR),
    "doctor": ("check the tools, and install those that are missing", []),
}
FUNCTIONS = {"monitor": "watch", "score": "write_scores"}
"""Where a command's function has another name. `hls4ml_flow.monitor` is a package."""


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="hls4ml-flow",
        description="Turn a machine-health autoencoder into verified FPGA IP.",
        epilog="Exit status: 0 done, 1 the gate or timing failed, 2 bad input or a missing tool.",
    )
    root.add_argument("--version", action="store_true", default=SUPPRESS, help="show the version")
    commands = root.add_subparsers(dest="command", metavar="COMMAND")
    for name, (summary, options) in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=SUPPRESS, allow_abbrev=False
        )
        for flag, settings in options:
            command.add_argument(flag, **settings)
        command.add_argument("--config", metavar="TOML", help=f"options in a [{name}] table")
    return root
