"""Plans for fitted weights: the channels' gains, and their widths."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import islice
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
from hls4ml_flow.quantize.widths import groups_of, shared_out
from hls4ml_flow.records import Floats, Ints

_ROUNDS = 5
_IDLE_REACH = 0.5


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
    dropped: dict[str, Ints]
    """For each channel of each fitted layer, the low bits that its weights lack."""

    def finished(self, fixed: FixedNetwork) -> FixedNetwork:
        """With each layer's channels in order of width, so that a pass holds channels of one."""
        layers = {node.name: node for node, _ in every_node(self.network.nodes)}
        orders, sources = dict[str, Ints](), dict[str, Ints]()
        for name, dropped in self.dropped.items():
            if np.ptp(dropped):
                orders[name] = np.argsort(dropped, kind="stable")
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
                keeps_zeros=node.name in self.dropped and has_no_zeros(layers[node.name]),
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
        self._movable = {name for name, layer in self._layers.items() if followers(network, layer)}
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
        self, precision: Precision, mean_bits: float | None = None, fine_tune: bool = False
    ) -> Plan:
        """With `mean_bits`, it chooses the channels' widths, up to `precision.weight_bits`."""
        channels, widest = self._channels, precision.weight_bits
        gains: Floats = np.full(channels.count, self._input_gain)
        dropped = {name: np.zeros(len(n.bias), np.int64) for name, n in self._layers.items()}
        values = [self._value_table(layer, precision) for layer in self._layers.values()]
        for done in range(_ROUNDS):
            weights = {name: self._weight_table(name, gains, dropped[name]) for name in dropped}
            if done and (mean_bits or precision.dropped_bits):
                costs = {name: _costs(table.scaled(gains)) for name, table in weights.items()}
                groups = {name: groups_of(costs[name], name in self._movable) for name in costs}
                if mean_bits:
                    precision = self._shared_out(precision, costs, groups, mean_bits, widest)
                for name, counts in zip(groups, precision.dropped_bits, strict=True):
                    for group, count in zip(groups[name], counts, strict=False):
                        dropped[name][group] = count
            tables = [
                table._replace(
                    column_prices=table.column_prices
                    * 4.0 ** (dropped[name] - precision.weight_bits)
                )
                for name, table in weights.items()
            ]
            gains = equalised(tables + values, gains)
        gains = aligned(tables + values, gains, channels.groups(), self._rng)
        network = channels.scaled(gains)
        by_tensor = {name: gains[elements] for name, elements in channels.elements.items()}
        ranges = ranges_of({name: self._extents[name] * by_tensor[name] for name in by_tensor})
        scaled = {name: found for name, found in by_tensor.items() if (found != 1).any()}
        rounder = partial(self._round, network, gains, dropped, precision, fine_tune, {})
        return Plan(precision, network, ranges, rounder, scaled, dropped)

    def _weight_table(self, name: str, gains: Floats, dropped: Ints) -> Table:
        """Priced for weights of no bits at all."""
        rows, columns = self._channels.rows[name], self._channels.columns[name]
        metric = self._metrics[name]
        return Table(
            np.abs(self._layers[name].weights),
            rows,
            columns,
            metric.rows.prices(gains[rows]),
            metric.columns.prices(2.0**dropped / gains[columns]),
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

    def _shared_out(
        self,
        precision: Precision,
        costs: Mapping[str, Floats],
        groups: Mapping[str, list[Ints]],
        mean_bits: float,
        widest: int,
    ) -> Precision:
        every = [(name, group) for name in groups for group in groups[name]]
        widths = shared_out(
            np.array([costs[name][group].mean() for name, group in every]),
            np.array([len(group) * len(self._layers[name].weights) for name, group in every]),
            mean_bits,
            widest,
        )
        counts = iter((widths.max() - widths).tolist())
        by_layer = tuple(tuple(islice(counts, len(own))) for own in groups.values())
        return precision.replace(weight_bits=int(widths.max()), dropped_bits=by_layer)

    def _round(
        self,
        network: Network,
        gains: Floats,
        dropped: Mapping[str, Ints],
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
                    column_steps=2.0 ** dropped[name],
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


def _costs(table: Table) -> Floats:
    """Of rounding one weight of each column. Gains can close part of its gap to the range."""
    peaks = table.magnitudes.max(axis=0)
    return np.asarray(peaks * peaks.max() * table.row_prices.mean() * table.column_prices)
