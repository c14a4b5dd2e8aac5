"""A checkpoint is one safetensors file with its description inside. Loading it runs no code."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
import torch
from numpy.typing import NDArray

from .description import Description, Outputs, Probabilities
from .errors import InputError
from .imaging.photos import Pixels
from .inference.fusion import fused
from .inference.sharding import run_network
from .models import Network, Student, Teacher
from .utils.files import write_atomically
from .utils.header import KEY, read_header


@dataclass(frozen=True)
class Checkpoint:
    """A teacher or a student, as PyTorch runs it. It is the reference that exported files are held to.

    Attributes:
        path: Its file.
        identity: The start of that file's SHA-256.
        network: The PyTorch module.

    Example:
        >>> model = api.load_model("runs/mine")
        >>> print(model.description.threshold, model.outputs(pixels).retakes)
    """

    path: Path
    identity: str
    network: Network
    simulated = False

    @property
    def description(self) -> Description:
        return self.network.description

    def outputs(self, pixels: Pixels, concepts: NDArray | None = None) -> Outputs:
        """In fp32 on the CPU, with no simulated quantization. `pixels` is N×H×W×3. A teacher needs `concepts`."""
        if concepts is None:
            return Outputs(*map(torch.Tensor.numpy, run_network(self.student.outputs, pixels)))
        return Outputs(*map(torch.Tensor.numpy, run_network(self.teacher.outputs, pixels, concepts)))

    def probabilities(self, pixels: Pixels) -> Probabilities:
        return self.outputs(pixels).probabilities

    def for_many_photos(self) -> Checkpoint:
        """A twin whose `outputs` are the same and take about half the time. Its network cannot be trained or saved."""
        return replace(self, network=fused(self.network))

    @property
    def student(self) -> Student:
        if not isinstance(self.network, Student):
            raise InputError(f"{self.path}: this is a teacher; use the run's student.safetensors")
        return self.network

    @property
    def teacher(self) -> Teacher:
        if not isinstance(self.network, Teacher):
            raise InputError(f"{self.path}: this is a student; use the run's teacher.safetensors")
        return self.network


def save_checkpoint(network: Network, path: Path) -> Checkpoint:
    write_tensors(path, network.state_dict(), network.description.model_dump_json())
    return load_checkpoint(path)


def identity_of(network: Network) -> str:
    """The identity that the network will have once it is saved."""
    return identity_of_content(serialised(network.state_dict(), network.description.model_dump_json()))


def identity_of_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def load_checkpoint(path: Path) -> Checkpoint:
    text = read_header(path)
    return parse_checkpoint(path.read_bytes(), text, path)


def original_of(checkpoint: Checkpoint) -> Checkpoint:
    """The model that exported files are held to. For a copy from `distill`, that is the teacher in its run.

    It takes on the copy's terms, since the files hold what the copy learnt.
    """
    if not (wanted := checkpoint.description.copy_of):
        return checkpoint
    path = checkpoint.path.with_name("teacher.safetensors")
    if not path.is_file() or (original := load_checkpoint(path)).identity != wanted:
        raise InputError(f"{checkpoint.path}: a copy of the model {wanted}, which must lie beside it as {path.name}")
    return replace(
        original, network=original.network.described_as(original.description.inheriting(*checkpoint.description.terms))
    )


def parse_checkpoint(content: bytes, text: str, path: Path) -> Checkpoint:
    weights = safetensors.torch.load(content)
    description = Description.parse(text, path)
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise InputError(f"{path}: some of its weights are not finite numbers")
    with torch.random.fork_rng(devices=[]):  # opening a file must not shift the caller's random numbers
        try:
            network = (Teacher if description.role == "teacher" else Student)(description)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise InputError(f"{path}: its weights do not fit {description.architecture.backbone}") from None
    return Checkpoint(path, identity_of_content(content), network.eval())


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], text: str) -> None:
    write_atomically(path, serialised(tensors, text))


def serialised(tensors: dict[str, torch.Tensor], text: str) -> bytes:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(plain, {KEY: text})


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], str]:
    text = read_header(path)
    return safetensors.torch.load(path.read_bytes()), text
