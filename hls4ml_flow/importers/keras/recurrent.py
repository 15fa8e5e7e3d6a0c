"""Keras's recurrent layers, and the wrappers for sequences."""

from collections.abc import Sequence
from typing import Any

from hls4ml_flow.importers.keras.call import ACTIVATIONS, Call, Handler
from hls4ml_flow.importers.keras.runtime import floats
from hls4ml_flow.network.graph import Operator
from hls4ml_flow.network.layers import combine
from hls4ml_flow.network.recurrent import gru, lstm, simple_rnn, split_gates
from hls4ml_flow.network.tensor import Tensor, concatenate, stack


def _sequence_and_states(call: Call) -> tuple[Tensor, list[Tensor]]:
    given = call.args[1] if len(call.args) > 1 else call.kwargs.get("initial_state")
    return call.x, _listed(given)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) else [value] if value else []


def _recurrent(call: Call) -> Any:
    layer, cell, kind = call.layer, call.layer.cell, type(call.layer).__name__
    x, states = _sequence_and_states(call)
    start = (call.builder, call.label, x[0, ::-1] if layer.go_backwards else x[0])
    initial: list[Any] = [state[0] for state in states] or [None, None]
    biases = floats(cell.bias).reshape(-1, cell.kernel.shape[1]) if cell.use_bias else ()
    gates = split_gates(floats(cell.kernel), floats(cell.recurrent_kernel), *biases)
    curves: dict[str, Any] = {"activation": ACTIVATIONS[cell.activation.__name__]}
    if kind == "SimpleRNN":
        results = simple_rnn(*start, gates[0], initial[0], **curves)
    else:
        curves["gate_activation"] = ACTIVATIONS[cell.recurrent_activation.__name__]
        if kind == "LSTM":
            results = lstm(*start, gates, initial, **curves)
        else:
            results = gru(*start, gates, initial[0], reset_after=cell.reset_after, **curves)
    outputs, *final = (result[None] for result in results)
    output = outputs if layer.return_sequences else final[0]
    return [output, *final] if layer.return_state else output


def _bidirectional(call: Call) -> Any:
    layer, (x, states) = call.layer, _sequence_and_states(call)
    half = len(states) // 2
    (forward, *forward_states), (backward, *backward_states) = (
        _listed(call.inner(layer.forward_layer, x, "_forward", initial_state=states[:half])),
        _listed(call.inner(layer.backward_layer, x, "_backward", initial_state=states[half:])),
    )
    outputs = [forward, backward[:, ::-1] if layer.return_sequences else backward]
    if layer.merge_mode == "concat":
        outputs = [concatenate(outputs, -1)]
    elif layer.merge_mode is not None:
        operator: Operator = "multiply" if layer.merge_mode == "mul" else "add"
        merged = combine(call.builder, call.label, outputs[0], operator, outputs[1])
        outputs = [merged.then(0.5) if layer.merge_mode == "ave" else merged]
    results = [*outputs, *forward_states, *backward_states]
    return results if len(results) > 1 else results[0]


def _time_distributed(call: Call) -> Tensor:
    inner = call.layer.layer
    if type(inner).__name__ in {"Dense", "QDense", "Activation", "QActivation"}:
        return call.inner(inner, call.x)  # One node serves all steps.
    return stack([call.inner(inner, call.x[:, step]) for step in range(call.x.shape[1])], axis=1)


SEQUENCE_LAYERS: dict[str, Handler] = {
    "LSTM": _recurrent,
    "GRU": _recurrent,
    "SimpleRNN": _recurrent,
    "Bidirectional": _bidirectional,
    "RepeatVector": lambda call: call.x[:, None].repeat(call.layer.n, axis=1),
    "TimeDistributed": _time_distributed,
}
