"""Each simulated operation against coremltools' own `value_inference`, or else against plain NumPy."""

from itertools import product
from types import SimpleNamespace

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder
from coremltools.converters.mil.mil import Function
from coremltools.models import compute_device

from cofida_mobile.export.coreml import run
from cofida_mobile.export.coreml.operations import OPERATIONS
from cofida_mobile.export.coreml.simulator import _constant

RANDOM = np.random.default_rng(0)


def numbers(*shape):
    return (3 * RANDOM.standard_normal(shape)).astype(np.float32)


X, Y, STEPS = numbers(1, 4, 6, 6), numbers(1, 4, 6, 6), RANDOM.integers(-128, 128, (4, 6), np.int8)
HALF = np.float32(0.5)
INFERRED = {
    **{name: {"x": X} for name in ("relu", "relu6", "sigmoid", "tanh", "erf", "square", "identity")},
    **{name: {"x": X, "y": Y} for name in ("add", "sub", "mul", "real_div", "minimum", "maximum")},
    **{
        name: {"x": X, "axes": [1, 3], "keep_dims": True}
        for name in ("reduce_mean", "reduce_sum", "reduce_max", "reduce_l2_norm")
    },
    "quantize": {
        "input": numbers(20_000).astype(np.float16),
        "scale": np.float16(0.037),
        "zero_point": np.int8(-9),
        "output_dtype": "int8",
    },
    "dequantize": {"input": STEPS, "scale": abs(numbers(4)), "zero_point": STEPS[:, 0], "axis": 0},
    "constexpr_affine_dequantize": {
        "quantized_data": STEPS,
        "scale": abs(numbers(4)),
        "zero_point": STEPS[:, 0],
        "axis": 0,
    },
    "cast": {"x": X, "dtype": "int32"},
    "sqrt": {"x": abs(X)},
    "rsqrt": {"x": abs(X), "epsilon": HALF},
    "pow": {"x": abs(X), "y": HALF},
    "clip": {"x": X, "alpha": -HALF, "beta": HALF},
    "leaky_relu": {"x": X, "alpha": HALF},
    "thresholded_relu": {"x": X, "alpha": HALF},
    "sigmoid_hard": {"x": X, "alpha": HALF, "beta": HALF / 2},
    "gelu": {"x": X, "mode": "TANH_APPROXIMATION"},
    "softmax": {"x": X, "axis": 1},
    "linear": {"x": X[0], "weight": numbers(5, 6), "bias": numbers(5)},
    "matmul": {"x": X, "y": Y, "transpose_y": True},
    "layer_norm": {"x": X, "axes": [1], "gamma": numbers(4), "beta": numbers(4), "epsilon": HALF},
    "pad": {"x": X, "pad": [1, 0, 2, 3], "mode": "constant", "constant_val": HALF},
    "slice_by_index": {
        "x": X,
        "begin": [0, 1, 2, 1],
        "end": [1, 3, 0, 6],
        "stride": [1, 1, 1, 2],
        "end_mask": [False, False, True, False],
    },
    "concat": {"values": (X, Y), "axis": 1},
    "stack": {"values": (X, Y), "axis": 2},
    "split": {"x": X, "axis": 1, "split_sizes": [1, 3]},
    "expand_dims": {"x": X[0, 0], "axes": [0, -1]},
    "squeeze": {"x": X, "axes": [0]},
    "reshape": {"x": X, "shape": [4, -1]},
    "transpose": {"x": X, "perm": [0, 2, 3, 1]},
    "reverse": {"x": X, "axes": [1, 2]},
    "tile": {"x": X, "reps": [1, 2, 1, 3]},
}
BY_NUMPY = {"silu", "conv", "max_pool", "avg_pool", "batch_norm", "upsample_bilinear"}


def simulated(name, **arguments):
    given = {
        key: [*map(_constant, value)] if isinstance(value, tuple) else _constant(value)
        for key, value in arguments.items()
    }
    found = OPERATIONS[name](**given)
    return [part.numpy() for part in ([found] if isinstance(found, torch.Tensor) else found)]


def test_no_operation_is_without_a_reference():
    assert OPERATIONS.keys() == INFERRED.keys() | BY_NUMPY


@pytest.mark.parametrize("name", INFERRED)
def test_against_value_inference(name):
    with Function({}, opset_version=ct.target.iOS17):
        made = getattr(Builder, name)(**INFERRED[name])
    operation = (made[0] if isinstance(made, list | tuple) else made).op
    lazy = name.endswith("dequantize")  # coremltools computes these only on demand
    wanted = [operation.materialized_val_inference()] if lazy else [output.val for output in operation.outputs]
    for found, value in zip(simulated(name, **INFERRED[name]), wanted, strict=True):
        np.testing.assert_allclose(found, value, atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize(("stride", "groups", "pad_type"), list(product([1, 2], [1, 4], ["valid", "same", "custom"])))
def test_windows_against_numpy(stride, groups, pad_type):
    sides = {"valid": (0, 0, 0, 0), "custom": (1, 0, 2, 1), "same": (1, 1, 1, 1) if stride == 1 else (0, 1, 0, 1)}[
        pad_type
    ]
    options = {"x": X, "strides": [stride] * 2, "pad_type": pad_type, "pad": [1, 0, 2, 1]}

    def windows(filler):
        padded = np.pad(X[0], [(0, 0), sides[:2], sides[2:]], constant_values=filler)
        return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::stride, ::stride]

    weight, bias = numbers(8, 4 // groups, 3, 3), numbers(8)
    parts = zip(np.split(windows(0), groups), np.split(weight, groups), strict=True)
    wanted = np.concatenate([np.einsum("chwij,ocij->ohw", *part) for part in parts]) + bias[:, None, None]
    np.testing.assert_allclose(
        simulated("conv", weight=weight, bias=bias, dilations=[1, 1], groups=groups, **options)[0][0], wanted, atol=1e-3
    )
    np.testing.assert_allclose(
        simulated("max_pool", kernel_sizes=[3, 3], **options)[0][0], windows(-np.inf).max(axis=(3, 4))
    )
    mean = simulated("avg_pool", kernel_sizes=[3, 3], exclude_padding_from_average=True, **options)[0][0]
    np.testing.assert_allclose(mean, np.nanmean(windows(np.nan), axis=(3, 4)), atol=1e-5)


def test_the_rest_against_numpy():
    np.testing.assert_allclose(simulated("silu", x=X)[0], X / (1 + np.exp(-X)), atol=1e-5)
    mean, variance, gamma = numbers(4), abs(numbers(4)), numbers(4)
    (found,) = simulated("batch_norm", x=X, mean=mean, variance=variance, gamma=gamma, epsilon=HALF)
    np.testing.assert_allclose(
        found.T, (X.T - mean[:, None]) / np.sqrt(variance + 0.5)[:, None] * gamma[:, None], atol=1e-4
    )
    (found,) = simulated("upsample_bilinear", x=X, scale_factor_height=1, scale_factor_width=3, align_corners=False)
    np.testing.assert_allclose(
        found[0, 0, 0], np.interp((np.arange(18) + 0.5) / 3 - 0.5, range(6), X[0, 0, 0]), atol=1e-5
    )


def test_a_mac_is_asked_which_units_it_has_and_how_much_runs_on_each(monkeypatch):
    """With stand-ins for Core ML's answers, since this is no Mac."""
    cpu, gpu = (object.__new__(kind) for kind in (compute_device.MLCPUComputeDevice, compute_device.MLGPUComputeDevice))
    main = SimpleNamespace(block=SimpleNamespace(operations=[None, cpu, gpu, gpu, gpu]))
    plan = SimpleNamespace(
        model_structure=SimpleNamespace(program=SimpleNamespace(functions={"main": main})),
        get_compute_device_usage_for_mlprogram_operation=lambda on: on and SimpleNamespace(preferred_compute_device=on),
    )
    monkeypatch.setattr(ct.models.MLModel, "get_available_compute_devices", lambda: [cpu, gpu])
    monkeypatch.setattr(run.MLComputePlan, "load_from_path", lambda path, units: plan)
    assert (run.units_here(), run.share_on("GPU", "model.mlmodelc")) == (["CPU", "GPU"], 0.75)
