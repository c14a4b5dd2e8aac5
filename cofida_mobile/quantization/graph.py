"""Any backbone as a flat list of named layers, which can be run, inspected and quantized one by one."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._pytree import tree_map_only

from ..errors import InputError
from ..models import Network
from ..models.backbone import forget_caches
from .layers import Layer, Norm, Slot, WeightedLayer

INPUT = "input"  # the normalised image
_NO_OPERATION = frozenset({"dropout", "clone", "contiguous", "alias", "detach"})

Compute = Callable[[Layer, list[Any]], Any]


def as_it_is(layer: Layer, inputs: list[Any]) -> Any:
    return layer(inputs)


class LayerGraph(nn.Module):
    """Normalised images → features, sharing its weights with the network."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        sample = network.blank(2)
        forget_caches(network.backbone)
        try:
            program = torch.export.export(
                network.backbone.eval(), (sample,), dynamic_shapes=({0: torch.export.Dim.AUTO},)
            )
        except Exception as error:  # torch.export passes on whatever the model's own code raises
            name = network.description.architecture.backbone
            raise InputError(f"{name} cannot be traced for export: {str(error).splitlines()[0]}") from None
        finally:
            forget_caches(network.backbone)
        layers, self.output = _layers_of(program.module(check_guards=False), network.backbone)
        self._hold(layers)

    def frozen(self) -> LayerGraph:
        """A copy with BatchNorm folded in, whose weights are its own."""
        graph = copy.deepcopy(self)
        for layer in graph.weighted:
            layer.freeze()
        for other in graph:  # such as LayerNorm's weights and a class token
            other.arguments = tree_map_only(Tensor, Tensor.detach, other.arguments)
        graph._fold_constants()
        return graph

    def _fold_constants(self) -> None:
        """What does not depend on the image, such as resized position embeddings, needs no operation in the file."""
        constants: dict[str, Any] = {}
        for layer in self:
            if not isinstance(layer, WeightedLayer) and constants.keys() >= set(layer.inputs):
                constants[layer.name] = value = layer([constants[producer] for producer in layer.inputs])
                layer.inputs, layer.operation, layer.arguments = [], lambda value: value, ((value,), {})
        self._hold(list(self))

    def replace(self, old: Layer, *new: Layer) -> None:
        self._hold([each for layer in self for each in (new if layer is old else [layer])])

    def _hold(self, layers: list[Layer]) -> None:
        self.layers = nn.ModuleList(layers)
        self._last_use = {producer: layer.name for layer in layers for producer in layer.inputs}

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)  # type: ignore[arg-type]

    @property
    def weighted(self) -> list[WeightedLayer]:
        return [layer for layer in self if isinstance(layer, WeightedLayer)]

    def forward(self, x: Tensor, compute: Compute = as_it_is) -> Tensor:
        values = {"": x}
        for layer in self:
            values[layer.name] = compute(layer, [values[producer] for producer in layer.inputs])
            for producer in set(layer.inputs) - {self.output}:
                if self._last_use[producer] == layer.name:
                    del values[producer]
        return values[self.output]

    def outputs(self, x: Tensor, compute: Compute = as_it_is) -> dict[str, Tensor]:
        """What each layer computes, where that is a tensor of real numbers."""
        outputs = {}

        def record(layer: Layer, inputs: list[Any]) -> Any:
            value = compute(layer, inputs)
            if isinstance(value, Tensor) and value.is_floating_point():
                outputs[layer.name] = value
            return value

        self(x, record)
        return outputs


def _layers_of(traced: Any, backbone: nn.Module) -> tuple[list[Layer], str]:
    layers: list[Layer] = []
    layer_of: dict[fx.Node, Layer] = {}
    users: Counter[str] = Counter()  # by layer name
    names: Counter[str] = Counter()

    def constant(item: Any) -> Any:
        is_constant = isinstance(item, fx.Node) and item.op == "get_attr"
        return attrgetter(item.target)(traced) if is_constant else item

    for node in traced.graph.nodes:
        if node.op == "placeholder":
            layers.append(Layer(INPUT, INPUT, [""], lambda x: x, ((Slot(0),), {})))
            layer_of[node], users[INPUT] = layers[0], len(node.users)
        if node.op != "call_function" or not node.users:
            continue
        operation, kind = _functional(node.target)
        args = [constant(item) for item in node.args]
        producers = [item for item in node.all_input_nodes if item.op != "get_attr"]
        before = layer_of[producers[0]] if len(producers) == 1 else None
        if before and (kind in _NO_OPERATION or (users[before.name] == 1 and _fuse(before, kind, args))):
            layer_of[node] = before
            users[before.name] += len(node.users) - 1
            continue

        weighted = kind in ("conv2d", "linear") and before and isinstance(args[1], nn.Parameter)
        name = _name(node, kind, backbone)
        names[name] += 1
        name += f"_{names[name]}" if names[name] > 1 else ""
        inputs = [layer_of[producer].name for producer in producers]
        if weighted:
            defaults = (None, [1, 1], [0, 0], [1, 1], 1) if kind == "conv2d" else (None,)
            bias, *options = args[2:] + list(defaults[len(args) - 2 :])
            layers.append(WeightedLayer(name, kind, inputs[0], args[1], bias, tuple(options)))
        else:
            slots = {producer: Slot(index) for index, producer in enumerate(producers)}
            arguments = fx.node.map_arg((node.args, node.kwargs), lambda n, slots=slots: slots.get(n, constant(n)))  # type: ignore[misc]
            layers.append(Layer(name, kind, inputs, operation, arguments))
        layer_of[node], users[name] = layers[-1], len(node.users)
    return layers, layer_of[traced.graph.output_node().all_input_nodes[0]].name


def _functional(target: Any) -> tuple[Callable, str]:
    """The operation and its name. In-place ones become their plain twins, so that every output survives."""
    if not isinstance(target, torch._ops.OpOverload):
        return target, target.__name__
    kind, _, overload = target.__name__.partition(".")
    if kind.endswith("_") and not kind.startswith("__"):
        kind = kind[:-1]
        return getattr(getattr(torch.ops.aten, kind), overload), kind
    return target, kind


def _fuse(layer: Layer, kind: str, args: list[Any]) -> bool:
    """Make a BatchNorm or a ReLU part of the layer before it, as the runtimes do."""
    if layer.ceiling is not None or not (isinstance(layer, WeightedLayer) or layer.kind == "add"):
        return False
    if kind == "relu":
        layer.ceiling = torch.inf
    elif kind == "relu6" or (kind == "hardtanh" and args[1:] == [0, 6]):
        layer.ceiling = 6
    elif kind == "batch_norm" and layer.kind == "conv2d" and layer.norm is None and args[1] is not None:
        layer.norm = Norm(args[1], args[2], args[3], args[4], eps=args[7])
    else:
        return False
    return True


def _name(node: fx.Node, kind: str, backbone: nn.Module) -> str:
    """The module that ran the operation, and the operation too where the module does several things."""
    path = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("",))[0]
    module = dict(backbone.named_modules()).get(path)
    is_leaf = module is not None and not any(module.children())
    return path if is_leaf and kind != "pad" else f"{path}.{kind}".lstrip(".")
