"""Each equation of CoFiDA-M, against a value worked out by hand or in plain Python."""

from math import exp, log
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn, tensor

from cofida_mobile.description import Architecture, Description, Preprocessing, Task
from cofida_mobile.imaging.augment import augment
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Output, Student, Teacher
from cofida_mobile.models.concepts import ConceptEmbedding
from cofida_mobile.models.film import FiLM
from cofida_mobile.recipe import load_recipe
from cofida_mobile.training import losses
from cofida_mobile.training.hardware import FastDepthwise
from cofida_mobile.training.loop import learning_rate
from cofida_mobile.training.photos import Batch
from cofida_mobile.training.stages.distillation import DistillationStage
from cofida_mobile.training.stages.learner import moving_average
from cofida_mobile.training.stages.teacher import TeacherStage, Views, consistency

PAPER = load_recipe("paper")


def logits(*probabilities):
    return tensor([[log(1 - p), log(p)] for p in probabilities])


def kl(p, q):
    return p * log(p / q) + (1 - p) * log((1 - p) / (1 - q))


def tempered(p, temperature):
    return 1 / (1 + exp(-log(p / (1 - p)) / temperature))


def described(backbone, hidden, role, concepts=()):
    return Description(
        role=role,
        architecture=Architecture(backbone=backbone, hidden=hidden, concepts=concepts),
        preprocessing=Preprocessing(size=32, mean=128, std=64),
        task=Task(classes=("other", "melanoma"), positive=("melanoma",), labels={}),
        protocol="all-labels",
    )


def test_1_to_3_gated_embedding():
    embedding = ConceptEmbedding(2)
    embedding.tables.data[:, 0], embedding.tables.data[:, 1] = 1.0, 3.0
    # s = 0.8: gate 0.68, Eᵀq = 0.2 + 2.4.  s = 0.5: gate 0.5, Eᵀq = 2.
    assert embedding.gated(tensor([[0.8, 0.5]]))[0, :, 0].tolist() == pytest.approx([0.68 * 2.6, 1.0])
    assert embedding(tensor([[0.8, 0.5]])).shape == (1, 256)


def test_4_and_5_film():
    film, v = FiLM(3, 4, 2), tensor([[2.0, -1.0]])
    assert torch.equal(film(v, torch.ones(1, 3)), v)
    film.net[2].bias.data = tensor([1.0, -0.5, 0.25, 3.0])  # γ = (2, 0.5), β = (0.25, 3)
    assert film(v, torch.ones(1, 3)).tolist() == [[4.25, 2.5]]


def test_6_and_15_the_classifier_reads_the_edited_features():
    pixels = torch.randint(256, (2, 32, 32, 3))
    student = Student(described("test_resnet", 8, "student")).eval()
    assert not student(pixels).edit.any()
    student.edit[3].bias.data.fill_(0.5)
    output = student(pixels)
    assert torch.allclose(output.u, output.v + 0.5)
    assert torch.equal(output.logits, student.classifier(output.u))


def test_the_papers_layer_sizes():
    teacher = Teacher(described("efficientnet_b2", PAPER.teacher.hidden, "teacher", tuple("abcdefg")))
    heads = [*teacher.embedding.mlp, *teacher.film.net, *teacher.classifier]
    assert [(layer.in_features, layer.out_features) for layer in heads if isinstance(layer, nn.Linear)] == [
        (224, 256), (256, 256), (256, 512), (512, 2816), (1408, 512), (512, 2),
    ]  # fmt: skip


def test_8_focal_loss_skips_unlabelled_rows():
    expected = (0.9 * 0.2**1.5 * -log(0.8) + 0.1 * 0.4**1.5 * -log(0.6)) / 2
    loss = losses.focal(logits(0.8, 0.4, 0.99), tensor([1, 0, -1]), tensor([0.1, 0.9]), 1.5)
    assert loss.item() == pytest.approx(expected)


def test_9_orthogonality():
    # e·Wᵀ = 11, and 11·W = (33, 44).
    assert losses.orthogonality(tensor([[1.0, 2.0]]), tensor([[3.0, 4.0]])).item() == (33**2 + 44**2) / 2
    assert losses.orthogonality(tensor([[4.0, -3.0]]), tensor([[3.0, 4.0]])).item() == 0


def test_10_norm():
    assert losses.edit_norm(tensor([[3.0, 4.0], [1.0, 0.0]]), 2.0).item() == 1.5


def test_12_to_14_masked_consistency():
    weak = Output(tensor([[1.0, 1.0]] * 2), tensor([[1.0, 2.0]] * 2), logits(0.96, 0.9))
    strong = Output(tensor([[0.0, 0.0]] * 2), tensor([[3.0, 2.0]] * 2), logits(0.7, 0.1))
    p, q = tempered(0.96, 0.6), tempered(0.7, 0.6)
    unramped = PAPER.teacher.changed(ramp=(0, 0))
    # Sharpened, 0.9 would pass 0.95 too; only the first row counts. u differs by (2, 0), e by (3, 1).
    expected = 0.6 * (kl(p, q) + kl(q, p)) / 2 + 0.1 * 2 + 0.1 * 5
    assert consistency(strong, weak, unramped, 0).item() == pytest.approx(expected, rel=1e-5)
    assert consistency(strong.rows(slice(1, 2)), weak.rows(slice(1, 2)), unramped, 0).item() == 0


def test_the_mask_falls_over_the_first_third():
    thresholds = [losses.confidence_threshold(at, *PAPER.teacher.confidence) for at in (0, 1 / 6, 1 / 3, 1)]
    assert thresholds == pytest.approx([0.95, 0.825, 0.70, 0.70])


def test_16_distillation_runs_from_teacher_to_student():
    expected = 4 * kl(tempered(0.9, 2), tempered(0.3, 2))
    assert losses.distillation(logits(0.9), logits(0.3), 2.0).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("step", "share"), [(0, 0.9), (10**6, 0.001)])
def test_the_average_warms_up_and_includes_batchnorm(step, share):
    average, update = moving_average(online := nn.BatchNorm1d(1), 0.999)
    online.bias.data.fill_(1)
    online.running_mean.fill_(2)
    update(step)
    assert [average.bias.item(), average.running_mean.item()] == pytest.approx([share, 2 * share])


def test_cosine_annealing():
    rates = [learning_rate(PAPER.teacher, step, 100) for step in (0, 50, 100)]
    assert rates == pytest.approx([3e-4, 1.505e-4, 1e-6])


@given(st.sampled_from([3, 5, 7]), st.integers(1, 3), st.integers(7, 12), st.integers(7, 12), st.booleans())
def test_the_fast_depthwise_gradients_are_pytorchs(kernel, stride, height, width, padded):
    torch.manual_seed(0)
    layer = nn.Conv2d(4, 4, kernel, stride, kernel // 2 * padded, groups=4).double()
    x = torch.randn(2, 4, height, width, dtype=torch.float64, requires_grad=True)
    with FastDepthwise():
        fast = layer(x)
    assert "Depthwise" in type(fast.grad_fn.next_functions[0][0]).__name__
    got, wanted = (torch.autograd.grad(y.square().sum(), [x, *layer.parameters()]) for y in (fast, layer(x)))
    torch.testing.assert_close(got, wanted)


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_shards_keep_the_order_and_the_callers_threads(threads):
    rows, weights, seen = np.arange(74.0).reshape(37, 2), torch.ones(2, requires_grad=True), set()

    def run(batch, factors):
        seen.add(torch.get_num_threads())
        return batch * factors * weights

    torch.set_num_threads(threads)
    try:
        result = run_network(run, rows, rows[::-1].copy())
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(1)
    assert result.tolist() == (rows * rows[::-1]).tolist() and not result.requires_grad
    assert min(seen) == max(1, threads // 4)


def stage_photos():
    """What a stage reads of its photos before the first batch: two of each domain, labelled on the source alone."""
    everyone = np.ones(4, bool)
    return SimpleNamespace(
        train=everyone,
        labelled=np.array([True, True, False, False]),
        domains=np.array(["source", "source", "target", "target"]),
        concepts=np.zeros((4, 0)),
        diagnosis_names=[],
    )


def batch_of(classes):
    nothing = torch.zeros(len(classes))
    return Batch(torch.zeros(len(classes), 32, 32, 3), tensor(classes), nothing, torch.zeros(len(classes), 0), nothing)


@pytest.mark.parametrize(("progress", "ramp"), [(0.03, 0), (0.13, 0.5), (0.5, 1)])
def test_7_and_11_as_the_teachers_stage_assembles_them(progress, ramp):
    teacher = Teacher(described("test_resnet", 8, "teacher").changed(deployed_on="target"))
    stage, passes = TeacherStage(teacher, stage_photos(), PAPER), []
    teacher.classifier[0].weight = nn.Parameter(tensor([[3.0, 4.0]]))
    teacher.features = lambda pixels: passes.append((len(pixels), torch.is_grad_enabled())) or torch.zeros(1, 2)
    teacher.head = lambda v, concepts: Output(v, tensor([[1.0, 2.0], [3.0, 2.0]]), logits(0.8, 0.7))
    stage.result.forward = lambda *_: Output(tensor([[1.0, 1.0]]), tensor([[1.0, 2.0]]), logits(0.96))
    source = 0.9 * 0.2**1.5 * -log(0.8) + 0.01 * (33**2 + 44**2) / 2 + 0.01 * (5**0.5 - 2)
    p, q = tempered(0.96, 0.6), tempered(0.7, 0.6)
    target = 0.9 * (0.6 * (kl(p, q) + kl(q, p)) / 2 + 0.1 * 2 + 0.1 * 5)  # by the α of melanoma
    found = stage(Views(batch_of([1]), batch_of([-1]), batch_of([-1])), progress)
    assert found.item() == pytest.approx(source + ramp * target, rel=1e-5)
    assert passes == [(1, progress > 0.06)] * 2  # each domain by itself, and at first frozen


def test_16_as_the_students_stage_assembles_it():
    student, teacher = Student(described("test_resnet", 8, "student")), Teacher(described("test_resnet", 8, "teacher"))
    stage = DistillationStage(student, teacher, stage_photos(), PAPER)
    student.forward = lambda pixels: Output(tensor([[9.0, 9.0]]), tensor([[1.0, 2.0]]), logits(0.3))
    teacher.forward = lambda *_: Output(tensor([[7.0, 7.0]]), tensor([[4.0, 6.0]]), logits(0.9))
    expected = 4 * kl(tempered(0.9, 2), tempered(0.3, 2)) + 0.1 * (3**2 + 4**2) / 2
    assert stage(batch_of([1]), 0.5).item() == pytest.approx(expected, rel=1e-5)


def test_crops_for_tuning_keep_a_round_spot_round():
    disc = cv2.circle(np.zeros((96, 96, 3), np.uint8), (48, 48), 12, (255, 255, 255), -1)

    def stretches(view):
        boxes = [cv2.boundingRect(photo[..., 0] // 128) for photo in augment([disc] * 20, view, 96, 0)]
        return max(abs(width - height) for _, _, width, height in boxes)

    view = PAPER.weak.changed(crop=0.6)
    assert stretches(view.changed(stretch=False)) <= 1 < 3 < stretches(view)
