"""When the RTL differs, the first row and layer are named, and a waveform shows them."""

import numpy as np
from hls4ml_flow.models import machine

from hls4ml_flow import build, score, train, verify
from hls4ml_flow.verification.design import open_build
from hls4ml_flow.verification.mismatch import trace_mismatch
from hls4ml_flow.verification.simulate import run_rtl
from hls4ml_flow.verification.waveform import Waveform


def with_other_bias(design, layer):
    """A reference that leaves the RTL in this layer and no earlier one."""

    def changed(node):
        if hasattr(node, "cell"):
            return node.replace(cell=tuple(map(changed, node.cell)))
        return node.replace(bias=node.bias + (64 << node.shift)) if node.name == layer else node

    network = design.fixed.network
    fixed = design.fixed.replace(network=network.replace(nodes=tuple(map(changed, network.nodes))))
    return design._replace(record=design.record.replace(fixed=fixed))


def test_each_layer_of_a_recurrent_design_with_state_is_told_apart(fleet, tmp_path):
    roles = {"features": machine.FEATURES[:3], "condition": "mode", "unit": "machine"}
    options = {"window": 3, "form": "gru", "hidden": [3], "steps": 20}
    train(fleet, tmp_path / "model", **roles, label="label", **options)
    design = build(tmp_path / "model", tmp_path / "build", multipliers=8)
    rows = design.rows()
    rows = rows.take(np.column_stack([np.arange(30), np.arange(200, 230)]).ravel())
    found = run_rtl(design, design.fixed.front.encode(rows)).readings
    nodes = [n for outer in design.fixed.network.nodes for n in getattr(outer, "cell", [outer])]
    layers = [node.name for node in nodes if node.kind == "dense"]
    assert len(layers) >= 5
    for layer in layers:
        other = with_other_bias(design, layer)
        differs = other.fixed.read(rows).score != found.score
        mismatch = trace_mismatch(other, rows, found, differs, False, tmp_path / "waves.vcd")
        assert (mismatch.layer, mismatch.row) == (layer, differs.argmax() + 1)
        assert mismatch.row > 40 and "score" in mismatch.differences


def test_the_waveform_ends_with_the_wrong_result_and_goes_with_the_fault(small, small_build):
    image = small_build / "rtl" / "health_monitor_tile.mem"
    sound = image.read_text()
    words = sound.split()
    last = max(place for place, word in enumerate(words) if int(word, 16))
    image.write_text("\n".join([*words[:last], words[0], *words[last + 1 :]]))
    wrong, right = (score(small_build, small / "rows.csv", using=e) for e in ("rtl", "fixed"))
    mismatch = verify(small_build).mismatch
    row = (wrong["score"] != right["score"]).argmax()
    assert (mismatch.row, mismatch.synthetic, mismatch.layer) == (row + 1, False, "dense2")
    assert mismatch.differences["score"] == tuple(f"{s['score'][row]:.11g}" for s in (wrong, right))
    assert "in layer &#39;dense2&#39;" in (small_build / "report.html").read_text()

    waveform = Waveform(small_build / mismatch.waveform)
    clock, valid, data = (
        waveform.find(rf"under_test\.{port}") for port in ("aclk", "m_axis_tvalid", "m_axis_tdata")
    )
    cycles, design = list(waveform.cycles(clock, [valid, data])), open_build(small_build)
    result = [cycle[data] for cycle in cycles if cycle[valid]][-1]
    assert result % 2**32 * design.fixed.network.score_lsb == wrong["score"][row]
    assert 1 <= len(cycles) / design.record.hardware.estimated_latency_cycles < 3

    image.write_text(sound)
    assert verify(small_build).mismatch is None and not (small_build / "mismatch.vcd").exists()
