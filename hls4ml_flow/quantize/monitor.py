"""The integer reference for the whole monitor."""

import numpy as np

from hls4ml_flow.data.dataset import Dataset
from hls4ml_flow.monitor.machines import Carried, MachineState
from hls4ml_flow.monitor.monitor import judge
from hls4ml_flow.monitor.readings import Debounce, Readings, blocks
from hls4ml_flow.quantize.front import FixedFront, Words
from hls4ml_flow.quantize.network import FULL_SCALE, FixedNetwork
from hls4ml_flow.records import Ints, Record


class FixedMonitor(Record):
    front: FixedFront
    network: FixedNetwork
    threshold: Ints
    warning: Ints
    debounce: Debounce

    def read(self, dataset: Dataset, carried: Carried = None) -> Readings:
        if self.front.has_state or dataset.excerpts or not len(dataset):
            return self.read_words(self.front.encode(dataset), carried)
        # Fresh pages cost as much as the arithmetic. Once glibc has freed an array this large, it
        # keeps those of each part for the next.
        np.empty(2**24, np.uint8)
        parts, carried = blocks(*dataset.features.shape), carried or [MachineState()]
        return Readings.joined(
            [self.read_words(self.front.encode(dataset.take(part)), carried) for part in parts]
        )

    def read_words(self, words: Words, carried: Carried = None) -> Readings:
        prepared = self.front.prepare(words, carried)
        score, error, top = self.network.score(prepared.inputs)
        lsb = self.network.score_lsb
        return judge(
            prepared,
            (score * lsb, error * lsb, top),
            words.machine,
            self.threshold * lsb,
            self.warning * lsb,
            self.debounce,
            full_scale=FULL_SCALE * lsb,
            carried=carried,
        )
