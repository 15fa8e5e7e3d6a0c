"""Plans for fitted weights: the channels' gains, and which channels get the low bits."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from hls4ml_flow.network.graph import Activation, Dense, Network, every_node
from hls4ml_flow.quantize.channels import PINNED, Channels, followers
from hls4ml_flow.quantize.equalise import Table, aligned, equalised
from hls4ml_flow.quantize.formats import Precision, Rounder
from hls4ml_flow.quantize.network import FixedDense, FixedLoop, FixedNetwork, FixedNode
from hls4ml_flow.quantize.points import Ranges
from hls4ml_flow.quantize.rounding import LayerGrid, has_no_zeros, round_layers
from hls4ml_flow.quantize.samples import ranges_of
from hls4ml_flow.quantize.sensitivity import Calibration, error_gradients, metrics
from hls4ml_flow.records import Bools, Floats, Ints

_ROUNDS = 3
_IDLE_REACH = 0.5
_CHANNELS_TOGETHER = 16
"""A pass of the engine stores its channels at one width, so they become fine this many at once."""


def fittable_layers(network: Network) -> list[Dense]:
    """All but the exact, the sparse, and those whose weights are stored once for several."""
    layers = [node for node, _ in every_node(network.nodes) if isinstance(node, Dense)]
    uses = Counter(layer.weights.tobytes() for layer in layers)
    return [
        layer
        for layer in layers
        if not layer.exact
        and (layer.weights != 0).mean() > 0.5
        and uses[layer.weights.tobytes()] == 1
    ]


class Plan(NamedTuple):
    """A network with scaled channels, ready for `quantize_network`."""

    precision: Precision
    network: Network
    ranges: Ranges
    rounder: Rounder
    gains: dict[str, Floats]
    """For each element of each scaled tensor."""
    fine: dict[str, Bools]
    """For each fitted layer, the channels that have the low bits."""

    def finished(self, fixed: FixedNetwork) -> FixedNetwork:
        """With the fine channels of each layer side by side, so that few passes hold them."""
        layers = {node.name: node for node, _ in every_node(self.network.nodes)}
        orders, sources = dict[str, Ints](), dict[str, Ints]()
        for name, fine in self.fine.items():
            if fine.any() and not fine.all():
                orders[name] = np.argsort(~fine, kind="stable")
                for node in followers(self.network, layers[name]) or ():
                    (orders if isinstance(node, Activation) else sources)[node.name] = orders[name]

        def arranged(node: FixedNode) -> FixedNode:
            if isinstance(node, FixedLoop):
                return node.replace(cell=tuple(map(arranged, node.cell)))
            if not isinstance(node, FixedDense):
                return node
            rows, columns = (table.get(node.name, slice(None)) for table in (sources, orders))
            return node.replace(
                weights=node.weights[rows][:, columns],
                bias=node.bias[columns],
                keeps_zeros=node.name in self.fine and has_no_zeros(layers[node.name]),
            )

        nodes = tuple(map(arranged, fixed.nodes))
        return fixed.replace(nodes=nodes, gains=self.gains, orders=orders)


class Fitter:
    """Measures a network's sensitivities once, and makes plans for any widths from them."""

    def __init__(
        self,
        network: Network,
        calibration: Calibration,
        extents: Mapping[str, Floats],
        rng: np.random.Generator,
        input_gain: float = 1.0,
    ) -> None:
        self._network, self._calibration = network, calibration
        self._rng, self._input_gain = rng, input_gain
        self._layers = {layer.name: layer for layer in fittable_layers(network)}
        self.weights = sum(layer.weights.size for layer in self._layers.values())
        tensors = network.run(calibration.inputs)
        gradients = error_gradients(network, tensors, calibration.floors, rng)
        self._metrics = metrics(network, tensors, gradients, self._layers)
        self._sources = {layer.source: tensors[layer.source] for layer in self._layers.values()}
        self._channels = Channels(network, self._layers)
        self._extents = dict(extents)
        for node in network.nodes:
            if isinstance(node, Activation) and node.function == "relu":
                # A channel that seldom fires has not shown its reach, and its gain may be large.
                low, high = extents[node.source]
                is_free = self._channels.elements[node.source] != PINNED
                high = np.maximum(high, _IDLE_REACH * -low * is_free)
                self._extents[node.name] = np.array([0 * high, high])
        self._rectified = {
            n.source: n.name
            for n in network.nodes
            if isinstance(n, Activation) and n.function == "relu"
        }

    def plan(
        self, precision: Precision, fine_share: float | None = None, fine_tune: bool = False
    ) -> Plan:
        """`fine_share` of the weights get the low bits, or else `precision.fine_channels`."""
        channels = self._channels
        gains: Floats = np.full(channels.count, self._input_gain)
        fine = {name: np.ones(len(layer.bias), bool) for name, layer in self._layers.items()}
        values = [self._value_table(layer, precision) for layer in self._layers.values()]
        for done in range(_ROUNDS):
            weights = {
                name: self._weight_table(name, gains, fine[name], precision) for name in fine
            }
            if precision.low_bits and done:
                worth = {name: _worth(table.scaled(gains)) for name, table in weights.items()}
                counts = (
                    precision.fine_channels
                    if fine_share is None
                    else self._counts(worth, fine_share)
                )
                precision = precision.replace(fine_channels=counts)
                for name, count in zip(fine, counts, strict=True):
                    fine[name] = np.argsort(-worth[name], kind="stable").argsort() < count
            tables = [
                table._replace(
                    column_prices=table.column_prices * _coarseness(fine[name], precision) ** 2
                )
                for name, table in weights.items()
            ]
            gains = equalised(tables + values, gains)
        gains = aligned(tables + values, gains, channels.groups(), self._rng)
        network = channels.scaled(gains)
        by_tensor = {name: gains[elements] for name, elements in channels.elements.items()}
        ranges = ranges_of({name: self._extents[name] * by_tensor[name] for name in by_tensor})
        scaled = {name: found for name, found in by_tensor.items() if (found != 1).any()}
        rounder = partial(self._round, network, gains, fine, precision, fine_tune, {})
        return Plan(precision, network, ranges, rounder, scaled, fine)

    def _weight_table(self, name: str, gains: Floats, fine: Bools, precision: Precision) -> Table:
        rows, columns = self._channels.rows[name], self._channels.columns[name]
        metric = self._metrics[name]
        return Table(
            np.abs(self._layers[name].weights),
            rows,
            columns,
            metric.rows.prices(gains[rows]) / 4.0**precision.weight_bits,
            metric.columns.prices(_coarseness(fine, precision) / gains[columns]),
        )

    def _value_table(self, layer: Dense, precision: Precision) -> Table:
        peaks = np.abs(self._extents[self._rectified.get(layer.name, layer.name)]).max(axis=0)
        return Table(
            peaks.reshape(-1, len(layer.bias)).max(axis=0, keepdims=True) * self._input_gain,
            np.array([PINNED]),
            self._channels.columns[layer.name],
            np.array([4.0**-precision.value_bits / self._input_gain**2]),
            self._metrics[layer.name].result_prices,
        )

    def _counts(self, worth: Mapping[str, Floats], share: float) -> tuple[int, ...]:
        """How many channels of each layer to make fine: those that gain most for each weight."""
        offers = []
        for name, layer in self._layers.items():
            together = _CHANNELS_TOGETHER if followers(self._network, layer) else len(layer.bias)
            ranked = np.sort(worth[name])[::-1]
            for part in np.split(ranked, range(together, len(ranked), together)):
                offers.append((part.mean(), name, len(part)))
        left = share * self.weights
        counts = dict.fromkeys(self._layers, 0)
        for _, name, count in sorted(offers, reverse=True):
            if (weights := count * len(self._layers[name].weights)) <= left:
                left -= weights
                counts[name] += count
        return tuple(counts.values())

    def _round(
        self,
        network: Network,
        gains: Floats,
        fine: Mapping[str, Bools],
        precision: Precision,
        fine_tune: bool,
        known: dict[bytes, Network],
        fractions: Mapping[str, Ints],
    ) -> Network:
        key = np.concatenate([*fractions.values()]).tobytes()
        if key not in known:
            channels = self._channels
            rows, columns, elements = channels.rows, channels.columns, channels.elements
            grids = {
                name: LayerGrid(
                    row_steps=2.0 ** -fractions[name],
                    column_steps=_coarseness(fine[name], precision),
                    bits=precision.weight_bits,
                    metric=self._metrics[name].scaled(gains[rows[name]], gains[columns[name]]),
                    exact_source=self._sources[layer.source] * gains[elements[layer.source]],
                )
                for name, layer in self._layers.items()
            }
            known[key] = round_layers(
                network, grids, self._calibration.scaled(gains[PINNED]), fine_tune
            )
        return known[key]


def _coarseness(fine: Bools, precision: Precision) -> Floats:
    return np.where(fine, 1.0, 2.0**precision.low_bits)


def _worth(table: Table) -> Floats:
    """For each column and weight, the cost of rounding if its gain filled the range."""
    return np.asarray(
        table.magnitudes.max(axis=0) ** 2 * table.row_prices.mean() * table.column_prices
    )
