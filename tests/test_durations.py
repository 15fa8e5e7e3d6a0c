import pytest

from hls4ml_flow.console import duration
from hls4ml_flow.verification.design import SampleHardware, open_build


@pytest.mark.parametrize(
    ("cycles", "clock", "text"),
    [
        (7, 200, "35 ns"),
        (704, 12, "58.67 µs"),
        (135_960, 12, "11.33 ms"),
        (99_999, 100, "1 ms"),
        (3 * 10**7, 12, "2.5 s"),
    ],
)
def test_a_duration_has_a_fitting_unit(cycles, clock, text):
    assert duration(cycles, clock) == text


def test_the_latency_of_a_window_includes_its_spectrum(small_original):
    rows = open_build(small_original).record.hardware.replace(estimated_latency_cycles=700)
    samples = SampleHardware(
        sample_rate=8000, units=1, bits=18, cycles_per_sample=90, estimated_cycles=9000
    )
    assert rows.cycles_to_result == 700
    assert rows.replace(samples=samples, latency_cycles=690).cycles_to_result == 9700
    assert rows.replace(samples=samples.replace(latency_cycles=9500)).cycles_to_result == 9500
