"""`backend="Verilog"` against hls4ml's Vitis backend, bit for bit."""

import copy

import hls4ml
import numpy as np
import pytest
import torch
from hls4ml.model import ModelGraph
from torch import nn

from hls4ml_flow import FlowError
from hls4ml_flow.verilog.synthesis import lint

# From far below the step to far beyond the range, so that values wrap and saturate.
ROWS = np.random.default_rng(0).normal(size=(400, 13)) * np.geomspace(0.01, 60, 400)[:, None]


def converted(module, backend, folder, granularity="model", **options):
    config = hls4ml.utils.config_from_pytorch_model(
        module, (13,), granularity=granularity, backend=backend
    )
    return hls4ml.converters.convert_from_pytorch_model(
        module, hls_config=config, backend=backend, output_dir=str(folder), **options
    )


@pytest.mark.parametrize("granularity", ["model", "name"])
def test_a_plain_script_matches_vitis(tmp_path, granularity):
    torch.manual_seed(0)
    module = nn.Sequential(
        *(nn.Linear(13, 20), nn.ReLU(), nn.Linear(20, 5), nn.LeakyReLU(0.1), nn.Linear(5, 9)),
        *(nn.BatchNorm1d(9), nn.Tanh(), nn.Linear(9, 7), nn.Sigmoid(), nn.Linear(7, 3)),
    )
    module(torch.randn(50, 13))
    models = [converted(module.eval(), b, tmp_path / b, granularity) for b in ("Verilog", "Vitis")]
    for model in models:
        model.compile()
    for rows in (ROWS, ROWS.astype(np.float32), ROWS[0]):
        ours, theirs = (model.predict(rows) for model in models)
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert len(np.unique(models[0].predict(ROWS))) > 100
    lint(tmp_path / "Verilog" / "rtl", "myproject")


@pytest.mark.parametrize("kind", [nn.Conv1d, nn.Conv2d])
def test_convolutions_match_vitis(tmp_path, kind):
    torch.manual_seed(0)
    shape = (2, 9) if kind is nn.Conv1d else (2, 7, 6)
    module = nn.Sequential(kind(2, 5, 3, stride=2, padding=1), nn.ReLU(), kind(5, 3, 2))
    rows, predictions = np.random.default_rng(0).normal(size=(50, *shape)), []
    for backend in ("Verilog", "Vitis"):
        config = hls4ml.utils.config_from_pytorch_model(
            module, shape, backend=backend, channels_last_conversion="full", transpose_outputs=True
        )
        model = hls4ml.converters.convert_from_pytorch_model(
            module, hls_config=config, backend=backend, output_dir=str(tmp_path / backend)
        )
        model.compile()
        predictions.append(model.predict(rows))
    np.testing.assert_array_equal(*predictions)
    np.testing.assert_allclose(
        predictions[0], module(torch.tensor(rows).float()).detach().flatten(1), atol=0.1
    )


def random_graph(rng):
    """Layers with unrelated precisions, and tensors that are used twice."""

    def fixed(integer=(2, 6), sign=""):
        rounding = rng.choice(["TRN", "RND", "RND_CONV", "TRN_ZERO"])
        modes = f"{rounding},{rng.choice(['WRAP', 'SAT', 'SAT'])}"
        return f"{sign}fixed<{rng.integers(10, 17)},{rng.integers(*integer)},{modes}>"

    layers = [{"class_name": "InputLayer", "name": "x", "input_shape": [13]}]
    precisions, sizes = {"x": {"result": fixed()}}, {"x": 13}
    product_rounding, size = rng.choice(["TRN", "RND"]), int(rng.integers(5, 14))
    kinds = [
        "Dense",
        "Dense",
        "relu",
        "leaky",
        "tanh",
        "sigmoid",
        "norm",
        "linear",
        "add",
        "subtract",
        "multiply",
    ]
    for index, kind in enumerate(["Dense", "Dense", *rng.permutation(kinds), "Dense"]):
        name, source = f"layer_{index}", layers[-1]["name"]
        layer = {"name": name, "inputs": [source], "class_name": "Activation", "activation": kind}
        precisions[name] = {role: fixed() for role in ("result", "weight", "bias", "scale")}
        if kind in ("relu", "linear") and rng.random() < 0.5:
            precisions[name]["result"] = fixed(sign="u")
        elif kind == "Dense":
            layer |= {"class_name": kind, "n_in": sizes[source], "n_out": size}
            layer |= {
                "weight_data": rng.normal(0, 0.5, (sizes[source], size)),
                "bias_data": rng.normal(size=size),
            }
            precisions[name]["accum"] = (
                f"fixed<{rng.integers(14, 30)},{rng.integers(4, 10)},{product_rounding},WRAP>"
            )
        elif kind == "leaky":
            layer |= {"class_name": "LeakyReLU", "activation": "LeakyReLU", "activ_param": 0.3}
            precisions[name]["param"] = fixed(integer=(1, 3))
        elif kind == "norm":
            layer |= {"class_name": "BatchNormalization", "n_in": size, "n_filt": -1}
            layer |= {"scale_data": rng.normal(size=size), "bias_data": rng.normal(size=size)}
        elif kind in ("add", "subtract", "multiply"):
            earlier = list(sizes)[1:]
            other = str(rng.choice(earlier[:-1] if kind == "subtract" else earlier))
            layer |= {
                "class_name": "Merge",
                "op": kind,
                "inputs": [source, other][:: rng.choice([1, -1])],
            }
        layers.append(layer)
        sizes[name] = size
    return layers, {name: {"Precision": roles} for name, roles in precisions.items()}


@pytest.mark.parametrize("seed", range(6))
def test_random_precisions_match_vitis(tmp_path, seed):
    rng = np.random.default_rng(seed)
    layers, settings = random_graph(rng)
    predictions = []
    for backend in ("Verilog", "Vitis"):
        config = hls4ml.utils.config.create_config(
            str(tmp_path / backend), backend=backend, multipliers=int(rng.integers(1, 80))
        )
        config["HLSConfig"] = {
            "Model": {"Precision": "fixed<16,6>", "ReuseFactor": 1},
            "LayerName": settings,
        }
        model = ModelGraph.from_layer_list(config, copy.deepcopy(layers))
        model.compile()
        predictions.append(model.predict(ROWS))
    np.testing.assert_array_equal(*predictions)
    assert len(np.unique(predictions[0], axis=0)) > 5
    lint(tmp_path / "Verilog" / "rtl", "myproject")


def test_unsupported_layers_are_all_named(tmp_path):
    model = converted(
        nn.Sequential(nn.Linear(13, 4), nn.ELU(), nn.Softmax(dim=1)), "Verilog", tmp_path
    )
    with pytest.raises(
        FlowError, match=r"cannot run _1 \(elu\), _2 \(Softmax\). It supports Dense"
    ):
        model.write()


def test_build_synthesises(tmp_path):
    model = converted(
        nn.Sequential(nn.Linear(13, 4), nn.ReLU()), "Verilog", tmp_path, multipliers=2
    )
    assert model.build(family="ecp5")["MULT18X18D"] == 2
