from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_equations import described

from cofida_mobile import api
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.models import Student
from cofida_mobile.quantization.equalisation import equalise, with_activation_gains
from cofida_mobile.quantization.fallback import cheapest_layers, float_costs
from cofida_mobile.quantization.gptq import _patches, gptq_round
from cofida_mobile.quantization.graph import LayerGraph
from cofida_mobile.quantization.layers import WeightedLayer
from cofida_mobile.quantization.passes import outliers
from cofida_mobile.quantization.ranges import choose_ranges
from cofida_mobile.quantization.sensitivity import measure_sensitivity, outputs_and_gradients
from cofida_mobile.quantization.simulation import Int8Plan, grid, round_activation, round_weight

PIXELS = torch.from_numpy(random_lesions(16, 32))


def untrained(backbone):
    """With BatchNorm layers whose channels differ widely in loudness, as trained ones do."""
    torch.manual_seed(0)
    student = Student(described(backbone, 8, "student"))
    for module in student.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.data.log_normal_(0, 0.3)
    student(PIXELS)
    return student.eval()


@given(st.floats(-50, 0), st.floats(0.01, 50))
def test_rounding_is_pytorchs_int8(low, high):
    x = torch.linspace(2 * low - 1, 2 * high + 1, 999)
    scale, zero = grid((low, high))
    difference = round_activation(x, (low, high)) - torch.fake_quantize_per_tensor_affine(x, scale, zero, -128, 127)
    assert (difference.abs() > 1e-3 * scale).sum() <= 10  # exact ties may fall either way
    assert difference.abs().max() <= 1.001 * scale
    assert round_activation(torch.zeros(1), (low, high)) == 0


@pytest.mark.parametrize(
    "backbone", ["test_resnet", "test_convnext", "test_vit", "test_efficientnet", "tf_mobilenetv3_small_075"]
)
def test_the_graph_and_equalisation_change_no_answer(backbone):
    student = untrained(backbone)
    wanted = student.features(PIXELS)
    graph = LayerGraph(student)
    with with_activation_gains(graph, activation_gains := equalise(student, graph, [PIXELS])):
        torch.testing.assert_close(graph(student.normalise(PIXELS[:3])), wanted[:3], atol=1e-3, rtol=1e-3)
    assert bool(activation_gains) == (backbone in ("test_efficientnet", "tf_mobilenetv3_small_075"))
    torch.testing.assert_close(student.features(PIXELS), wanted, atol=1e-3, rtol=1e-3)


def test_equalisation_rescues_quiet_channels():
    student = untrained("test_resnet")
    graph = LayerGraph(student)
    first, second = graph.weighted[:2]
    first.norm.gain.data[0] *= 100
    second.weight.data[:, 0] /= 100

    def error():
        plan = Int8Plan.of(graph, choose_ranges(student, graph, [PIXELS]))
        return (plan.simulate(graph, student.normalise(PIXELS)) - student.features(PIXELS)).abs().mean()

    before = error()
    equalise(student, graph, [PIXELS])
    assert error() < before / 3


def test_one_very_uneven_activation_does_not_cost_the_others_their_gains():
    def gains(loudness):
        student = untrained("test_efficientnet")
        graph = LayerGraph(student)
        first, second = graph.weighted[:2]
        first.norm.gain.data[0] *= loudness
        second.weight.data[:, 0] /= loudness
        return equalise(student, graph, [PIXELS])

    assert len(gains(100)) >= len(gains(1)) - 1 > 2


def test_weights_that_make_up_for_each_other_lose_less_than_the_nearest_steps():
    student = untrained("test_resnet")
    graph, images = LayerGraph(student), student.normalise(PIXELS)
    wanted = graph(images)
    nearest = (Int8Plan.of(graph, {}).simulate(graph, images) - wanted).square().mean()
    gptq_round(graph, [images])
    assert (student.features(PIXELS) - wanted).square().mean() < nearest / 3
    for layer in graph.weighted:
        torch.testing.assert_close(round_weight(layer.weight), layer.weight)


@given(st.integers(1, 3), st.integers(1, 2), st.integers(0, 2), st.integers(1, 2), st.sampled_from([1, 4]))
def test_gptqs_patches_give_the_convolutions_output(side, stride, padding, dilation, groups):
    weight, x = torch.randn(8, 4 // groups, side, side + 1), torch.randn(2, 4, 9, 11)
    options = ([stride, 1], [padding, 1], [dilation, 1], groups)
    layer = WeightedLayer("", "conv2d", "", torch.nn.Parameter(weight), None, options)
    found = weight.view(groups, 8 // groups, -1) @ _patches(layer, x)
    torch.testing.assert_close(found.flatten(), layer([x]).transpose(0, 1).flatten(), atol=1e-4, rtol=1e-4)


def test_sensitivity_sees_noise_that_has_no_gradient():
    """The stem's two channels differ by a constant. Rounding makes that vary, and a rectifier passes on the peaks."""

    class Edges(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.edge = torch.nn.Conv2d(3, 2, 1), torch.nn.Conv2d(2, 1, 1)
            self.stem.weight.data[1], self.stem.bias.data = self.stem.weight.data[0], torch.tensor([0.01, 0])
            self.edge.weight.data, self.edge.bias.data = torch.tensor([1.0, -1]).view(1, 2, 1, 1), torch.tensor([-0.02])

        def forward(self, x):
            return self.edge(self.stem(x)).relu().mean(dim=(2, 3)).expand(-1, student.width)

    student = untrained("test_resnet")
    student.backbone = Edges()
    graph, images = LayerGraph(student), student.normalise(PIXELS)
    assert not outputs_and_gradients(student, graph, images)["stem"][1].any()
    assert measure_sensitivity(student, graph, graph, {"stem": (-9, 9)}, [images])[frozenset({"stem", "edge"})] > 0


def test_gates_have_the_grids_that_tflite_gives_them():
    student = untrained("efficientnet_b0")
    ranges = choose_ranges(student, graph := LayerGraph(student), [PIXELS[:2]])
    assert {grid(ranges[layer.name]) for layer in graph if layer.kind == "sigmoid"} == {(1 / 256, -128)}


def test_a_bad_range_raises_the_layers_on_both_sides():
    student = untrained("test_resnet")
    graph = LayerGraph(student)
    ranges = choose_ranges(student, graph, [PIXELS])
    maker, reader = graph.weighted[1:3]
    ranges[maker.name] = (0, 100 * ranges[maker.name][1])
    images = student.normalise(PIXELS)
    sensitivity = measure_sensitivity(student, graph, graph, ranges, [images])
    assert cheapest_layers(float_costs(graph, images[:1]), sensitivity, 0.1) == (maker.name, reader.name)


@given(st.lists(st.integers(1, 50), min_size=5, max_size=5), st.integers(0, 2**32), st.floats(0.01, 0.9))
def test_no_cheaper_set_of_float_layers_does_as_well(prices, seed, share):
    costs, random = dict(zip("abcde", prices, strict=True)), np.random.default_rng(seed)
    sensitivity = {frozenset(random.choice(list(costs), 2).tolist()): random.uniform(0.1, 1) for _ in range(8)}

    def left(layers):
        return sum(amount for needed, amount in sensitivity.items() if not needed <= set(layers)) / sum(
            sensitivity.values()
        )

    sets = (layers for count in range(6) for layers in combinations(costs, count) if left(layers) <= share)
    chosen = cheapest_layers(costs, sensitivity, share)
    assert left(chosen) <= share + 1e-6
    assert sum(map(costs.get, chosen)) <= 1.03 * min(sum(map(costs.get, layers)) for layers in sets)


def test_a_trained_students_weights_lose_nothing_in_int8(run):
    for layer in LayerGraph(api.load_model(run).student).weighted:
        weight, _ = layer.folded()
        torch.testing.assert_close(round_weight(weight), weight)


def test_what_a_range_clips_before_hard_swish_still_gives_zero():
    student = untrained("tf_mobilenetv3_small_075")
    for module in student.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.data *= 3  # so that values reach far below the floor
    student.train()(PIXELS)
    ranges = choose_ranges(student.eval(), graph := LayerGraph(student), [PIXELS])
    sources = [ranges[layer.inputs[0]] for layer in graph if layer.kind == "hardswish"]
    lowest = [round_activation(torch.tensor(-99.0), bounds) for bounds in sources if bounds[0] <= -3]
    assert len(lowest) > 10
    assert max(lowest) <= -3
    gates = [ranges[layer.inputs[0]] for layer in graph if layer.kind == "hardsigmoid"]
    assert {round(round_activation(torch.tensor(99.0), bounds).item(), 4) for bounds in gates} == {3}


def test_a_photo_that_makes_activations_explode_is_not_fitted_to():
    student, pixels = untrained("test_resnet"), PIXELS.float()
    assert not outliers(student, graph := LayerGraph(student), pixels).any()
    pixels[3] *= 100
    assert outliers(student, graph, pixels).nonzero().tolist() == [[3]]


def test_a_graphs_constants_follow_its_network_to_another_type_or_device():
    """DenseNet's BatchNorm stands apart from any convolution, so the trace holds its statistics as constants."""
    student = untrained("densenet121")
    graph, image = LayerGraph(student), student.normalise(PIXELS[:2]).double()
    torch.nn.ModuleList([student, graph]).double()
    torch.testing.assert_close(graph(image), student.backbone(image))
