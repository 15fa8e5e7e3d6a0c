"""The parameters and memories of `hf_front`."""

import numpy as np

from hls4ml_flow.monitor.regimes import CONDITION_BITS
from hls4ml_flow.quantize.arithmetic import signed_bits
from hls4ml_flow.quantize.front import FixedFront
from hls4ml_flow.records import Ints
from hls4ml_flow.verilog.images import Image, Parameters
from hls4ml_flow.verilog.room import Room
from hls4ml_flow.verilog.schedule import ceil_div
from hls4ml_flow.verilog.top import Part


def front_part(front: FixedFront, common: Parameters, serial: bool, room: Room) -> Part:
    ways, regimes = int(common["WAYS"]), int(common["REGIMES"])
    columns, row = len(front.regimes.columns), front.gain.shape[1]
    groups = ceil_div(row, ways)
    if "DEEP" in common:
        front = _with_thin_gains(front, room)

    def padded(values: Ints, rows: int = regimes) -> Ints:
        values = np.atleast_2d(values)
        spare = groups * ways - values.shape[1]
        return np.pad(values, ((0, rows - len(values)), (0, spare)))

    slopes = [] if front.slope is None else list(front.slope.swapaxes(0, 1))
    if serial:
        coefficients = np.stack([padded(part) for part in (front.mean, *slopes, front.gain)])
        mean_bits = gain_bits = slope_bits = room.bits("MEAN_BITS", signed_bits(coefficients), 2)
        images = {"COEFFICIENT": Image.pack([(coefficients, mean_bits)])}
    else:
        mean_bits = room.bits("MEAN_BITS", signed_bits(front.mean), 2)
        gain_bits = room.factor_bits("GAIN_BITS", signed_bits(front.gain), 1)
        slope_bits = room.factor_bits("SLOPE_BITS", signed_bits(0, *slopes), 2)
        entry = [(front.mean, mean_bits), (front.gain, gain_bits)]
        entry += [(slope, slope_bits) for slope in slopes]
        images = {"COEFFICIENT": Image.pack([(padded(part), bits) for part, bits in entry], ways)}
    parameters: Parameters = {
        **common,
        "SERIAL": int(serial),
        "FEATURES": len(front.word_fractions),
        "ROW": row,
        "WINDOW": front.window,
        "GROUPS": groups,
        "COLUMNS": columns,
        "SLOPES": len(slopes),
        "MEAN_BITS": mean_bits,
        "GAIN_BITS": gain_bits,
        "SLOPE_BITS": slope_bits,
        "SLOPE_SHIFT": front.slope_shift,
        "DIFFERENCE_BITS": room.factor_bits("DIFFERENCE_BITS", front.difference_bits, 1),
        "CONDITIONING_SHIFT": front.shift,
        "LIMIT": front.limit,
    }
    if columns:
        # A box of zeros holds nothing.
        boxes = Image.pack([(edge, CONDITION_BITS) for edge in front.boxes()], columns)
        boxes = boxes.padded(regimes)
        images["BOX"] = Image(boxes.bits.reshape(-1, CONDITION_BITS)) if serial else boxes
    if machines := front.machines:
        limits = padded(machines.baseline_limit, 1)
        images["LIMIT"] = Image.pack([(limits, machines.state_bits)], ways)
        parameters |= {
            "STATE_BITS": machines.state_bits,
            "BASELINE_ROWS": machines.baseline_rows,
            "SMOOTHING_SHIFT": machines.smoothing_shift,
            "STATE_SHIFT": machines.output_shift,
        }
    nets = {"rst": "model_rst", "frame_rst": "rst"}
    nets |= {"in_valid": "row_valid", "in_values": "row_values"}
    return Part("monitor/hf_front.sv", room.check(parameters), images, nets)


def _with_thin_gains(front: FixedFront, room: Room) -> FixedFront:
    """Without a scaler the gains are powers of two, whose zeros need no DSP block."""
    zeros = min(int(front.gain.min()).bit_length(), front.shift) - 1
    has_zeros = room.deployed and room.deployed["CONDITIONING_SHIFT"] == front.shift
    if has_zeros or (front.gain & front.gain - 1).any():
        return front
    return front.replace(gain=front.gain >> zeros, shift=front.shift - zeros)
