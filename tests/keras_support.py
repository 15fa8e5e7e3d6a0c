"""What the tests of the Keras and QKeras readers share."""

import numpy as np

from hls4ml_flow.importers.keras.reader import read_keras
from hls4ml_flow.importers.keras.runtime import floats, need
from hls4ml_flow.importers.source import Blocked, Options, refusal
from hls4ml_flow.network.builder import GraphBuilder

keras = need("keras")


def chain(shape, *layers, framework=keras):
    return framework.Sequential([framework.Input(shape), *layers])


def functional(shape, function, framework=keras):
    x = framework.Input(shape)
    return framework.Model(x, function(x))


def trained(model):
    """With seeded weights, so that no bias is zero and no statistic is one."""
    random = np.random.default_rng(0)
    for variable in model.weights:
        if "float" in str(variable.dtype):
            values = random.normal(0, 0.4, tuple(variable.shape))
            variable.assign(np.abs(values) + 0.5 if "variance" in variable.name else values)
    return model


def saved(model, path, **options):
    """The model's file, as the reader hands it on."""
    model.save(path)
    return read_keras(path, Options(**options))


def examples(model, count=8):
    return np.random.default_rng(1).normal(size=(count, *model.inputs[0].shape[1:]))


def traced(source, shape=None):
    """The builder, the graph and the names of its outputs."""
    shape = shape or source.inputs[0][1]
    builder = GraphBuilder(int(np.prod(shape)))
    outputs = [tensor for _, tensor in source.trace(builder, [builder.input.reshape(*shape)])]
    if causes := [cause for x in outputs if isinstance(x, Blocked) for cause in x.causes]:
        raise refusal(causes, source.what)
    return builder, *builder.finish(outputs)


def assert_computes(source, rows, expected, tolerance=1e-4):
    """Both the graph and the forward passes that imports are checked with give `expected`."""
    _, graph, names = traced(source, rows.shape[1:])
    tensors = graph.run(rows.reshape(len(rows), -1))
    assert source.references
    expected = map(floats, keras.tree.flatten(expected))
    for at, (name, wanted) in enumerate(zip(names, expected, strict=True)):
        results = [forward([rows], at) for forward in source.references.values()]
        for result in [tensors[name], *results]:
            np.testing.assert_allclose(
                result.reshape(wanted.shape), wanted, rtol=tolerance, atol=tolerance
            )


def assert_reloads(model, path, rows=None, tolerance=1e-4):
    rows = examples(model) if rows is None else rows
    source = saved(model, path)
    assert_computes(source, rows, model(rows.astype(np.float32)), tolerance)
    return source
