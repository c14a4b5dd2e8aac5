import numpy as np
import pytest
import torch
from test_importing import classifier

from cofida_mobile import api
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.inference.fusion import fused

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="PyTorch lacks oneDNN here")


def norms(network):
    return sum(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())


def imported(name, folder):
    return api.import_classifier(classifier(name), folder / "m.safetensors", classes=["nevus", "melanoma"], size=64)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "mobilenetv2_035", "tf_mobilenetv3_small_075"])
def test_a_fused_network_gives_the_same_outputs(tmp_path, name):
    model, pixels = imported(name, tmp_path), random_lesions(9, 64)
    before, quick = norms(model.network), model.for_many_photos()
    assert norms(quick.network) < before / 4 < norms(model.network) == before
    assert np.abs(quick.probabilities(pixels) - model.probabilities(pixels)).max() < 1e-5


def test_the_starter_is_fused_whole():
    with torch.inference_mode():
        model, pixels = api.load_model(), random_lesions(9, 192)
        quick = model.for_many_photos()
    assert norms(quick.network) == 0
    assert np.abs(np.hstack(quick.outputs(pixels)) - np.hstack(model.outputs(pixels))).max() < 1e-5


def test_a_convolution_that_a_shortcut_also_reads_is_not_fused(tmp_path):
    class Shortcut(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.norm = torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4).eval()
            self.norm.running_mean += 1

        def forward(self, x):
            x = self.convolution(x)
            return (x + self.norm(x)).mean(dim=(2, 3))

    student = imported("test_resnet", tmp_path).student
    student.backbone = Shortcut()
    assert fused(student) is student
