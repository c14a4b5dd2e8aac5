"""Reading a saved .mlpackage back, with no need for macOS."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import coremltools as ct
from coremltools.converters.mil.frontend.milproto.load import load as load_program

from cofida_mobile.errors import InputError

from ..quiet import quiet

IMAGE = "image"


@dataclass(frozen=True)
class Package:
    path: Path
    spec: Any  # Core ML's Model message

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            spec = ct.proto.Model_pb2.Model.FromString((path / "Data/com.apple.CoreML/model.mlmodel").read_bytes())
        except Exception:  # protobuf's errors are its own
            raise InputError(f"{path}: not a Core ML package, or incomplete") from None
        return cls(path, spec)

    def function(self) -> Any:
        """The saved operations and weights, as a MIL function."""
        weights = self.path / "Data/com.apple.CoreML/weights"
        try:
            with quiet():
                return load_program(self.spec, self.spec.specificationVersion, str(weights)).functions["main"]
        except Exception as error:  # the loader raises whatever a damaged part leads to
            raise InputError(f"{self.path}: its operations or weights cannot be read: {error}") from None
