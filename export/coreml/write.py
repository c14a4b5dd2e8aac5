"""Put our own quantize and dequantize steps into the graph, then convert it."""

import errno
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import coremltools as ct
import torch
import torch.ao.quantization.fx._decomposed  # registers torch.ops.quantized_decomposed
from coremltools.converters.mil import Builder
from torch import Tensor, nn

from cofida_mobile.quantization.layers import Layer, WeightedLayer
from cofida_mobile.quantization.simulation import Int8Plan, Range, grid, weight_steps

from ..backend import tensor_name
from ..info import AUTHOR, KEY, OUTPUT_MEANINGS, ModelInfo, output_labels, summary
from ..phone_model import ExportInput, PhoneModel
from ..quiet import quiet
from .package import DECISION, IMAGE, Package

_QUANTIZED = torch.ops.quantized_decomposed
_ONE_HOT = "decision_one_hot"  # which the classifier turns into a label


class Writer:
    def write(self, export_input: ExportInput, path: Path, info: ModelInfo, plan: Int8Plan | None) -> None:
        shape = (1, 3, info.size, info.size)
        labels = output_labels(info.description)
        Builder.name_count.clear()  # or a second export in this process would number its values otherwise
        with torch.no_grad(), quiet(), _naming_write_errors(path):
            program = torch.export.export(_module(export_input, plan), (torch.zeros(shape),)).run_decompositions({})
            _name_layers(program, list(export_input.graph), plan)
            names = [_ONE_HOT if name == DECISION else name for name in labels]
            settings = {
                "inputs": [ct.ImageType(IMAGE, shape, color_layout=ct.colorlayout.RGB)],
                "compute_precision": ct.precision.FLOAT32 if info.precision == "fp32" else ct.precision.FLOAT16,
                "minimum_deployment_target": ct.target.iOS17 if info.asked_for == "int8" else ct.target.iOS16,
            }
            outputs = [ct.TensorType(name, dtype=ct.converters.mil.mil.types.fp32) for name in names]
            mil = ct.convert(program, outputs=outputs, convert_to="milinternal", **settings)
            # In two steps, because coremltools miscounts the stated outputs of a classifier that has others too.
            mil.functions["main"].output_types = None
            classifier = ct.ClassifierConfig(list(info.decisions), DECISION, _ONE_HOT)
            model = ct.convert(
                mil, classifier_config=classifier, pass_pipeline=ct.PassPipeline.EMPTY, skip_model_load=True, **settings
            )
            Package(path, _described(model.get_spec(), info)).write(Path(model.weights_dir))


def _module(export_input: ExportInput, plan: Int8Plan | None) -> nn.Module:
    if plan is None:
        return PhoneModel(export_input, planar=True)
    stored = nn.ModuleDict(
        {
            tensor_name(layer.name): _Int8Weight(layer)
            for layer in export_input.graph.weighted
            if layer.name in plan.layers
        }
    )
    module = PhoneModel(export_input, True, plan.compute(_round_trip, lambda layer: stored[tensor_name(layer.name)]))
    module.int8_weights = stored
    return module


def _name_layers(program: Any, layers: list[Layer], plan: Int8Plan | None) -> None:
    """Core ML names each value after its node, so the last node of a layer gets the layer's name."""
    last = {}
    for node in program.graph.nodes:
        for path, _ in node.meta.get("nn_module_stack", {}).values():
            if match := re.fullmatch(r"body\.layers\.(\d+)", path):
                last[layers[int(match[1])]] = node
    before_body = takewhile(lambda node: "'body'" not in str(node.meta.get("nn_module_stack")), program.graph.nodes)
    last[layers[0]] = [node for node in before_body if node.target is torch.ops.aten.mul.Tensor][-1]
    for layer, node in last.items():
        # The converter rescales an int8 sum, after which its value is not the layer's.
        if not (layer.kind == "add" and plan and plan.ranges and layer.name in plan.layers):
            node.name = tensor_name(layer.name)


def _described(spec: Any, info: ModelInfo) -> Any:
    description, labels = spec.description, output_labels(info.description)
    metadata = description.metadata
    metadata.shortDescription, metadata.author = summary(info), AUTHOR
    metadata.license, metadata.versionString = " ".join(info.terms), info.identity
    metadata.userDefined.pop("com.github.apple.coremltools.conversion_date", None)
    metadata.userDefined[KEY] = info.model_dump_json()
    metadata.userDefined["com.apple.coreml.model.preview.type"] = "imageClassifier"
    description.input[0].shortDescription = info.resize
    for output in description.output:
        name = output.name.removesuffix("_probs")
        output.shortDescription = f"{OUTPUT_MEANINGS[name]}: {', '.join(labels[name])}"
    # The converter puts a classifier's outputs first, and ours come in the same order in both formats.
    order = [*labels, f"{DECISION}_probs"]
    description.output.sort(key=lambda output: order.index(output.name))
    for block in spec.mlProgram.functions["main"].block_specializations.values():
        block.outputs.sort(key=order.index)
    return spec


@contextmanager
def _naming_write_errors(path: Path) -> Iterator[None]:
    """coremltools writes the weights from C++, first to a temporary folder, and does not say why that fails."""
    try:
        yield
    except RuntimeError as error:
        if "FileWriter" not in str(error):
            raise
        cause = f"cannot write its weights; is this disk, or that of {tempfile.gettempdir()}, full?"
        raise OSError(errno.EIO, cause, str(path)) from None


class _Int8Weight(nn.Module):
    values: Tensor
    steps: Tensor
    zeros: Tensor

    def __init__(self, layer: WeightedLayer) -> None:
        super().__init__()
        steps = weight_steps(layer.weight)
        self.register_buffer("values", (layer.weight / steps).round().to(torch.int8))
        self.register_buffer("steps", steps.flatten())
        self.register_buffer("zeros", torch.zeros(len(steps), dtype=torch.int8))

    def forward(self, _: Tensor) -> Tensor:
        return _QUANTIZED.dequantize_per_channel(self.values, self.steps, self.zeros, 0, -127, 127, torch.int8)


def _round_trip(x: Tensor, bounds: Range) -> Tensor:
    settings = (*grid(bounds), -128, 127, torch.int8)
    return _QUANTIZED.dequantize_per_tensor(_QUANTIZED.quantize_per_tensor(x, *settings), *settings)
