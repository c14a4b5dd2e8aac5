"""An .mlpackage on disk, written and read with no need for macOS."""

import json
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import coremltools as ct
from coremltools.converters.mil.frontend.milproto.load import load as load_program

from cofida_mobile.errors import InputError

from ..quiet import quiet

IMAGE, DECISION = "image", "decision"
_AUTHOR = "com.apple.CoreML"


@dataclass(frozen=True)
class Package:
    path: Path
    spec: Any  # Core ML's Model message

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            spec = ct.proto.Model_pb2.Model.FromString((path / "Data" / _AUTHOR / "model.mlmodel").read_bytes())
        except Exception:  # protobuf's errors are its own
            raise InputError(f"{path}: not a Core ML package, or incomplete") from None
        return cls(path, spec)

    def write(self, weights: Path) -> None:
        """The same model gives the same bytes. coremltools' own writer draws random ids, and adds a debug file."""
        (folder := self.path / "Data" / _AUTHOR / "weights").mkdir(parents=True)
        shutil.copyfile(weights / "weight.bin", folder / "weight.bin")
        folder.with_name("model.mlmodel").write_bytes(self.spec.SerializeToString(deterministic=True))
        items = {
            str(uuid.uuid5(uuid.NAMESPACE_OID, name)).upper(): {
                "author": _AUTHOR, "description": f"CoreML Model {what}", "name": name, "path": f"{_AUTHOR}/{name}",
            }
            for name, what in (("model.mlmodel", "Specification"), ("weights", "Weights"))
        }  # fmt: skip
        manifest = {"fileFormatVersion": "1.0.0", "itemInfoEntries": items, "rootModelIdentifier": next(iter(items))}
        (self.path / "Manifest.json").write_text(json.dumps(manifest, indent=4))

    def function(self) -> Any:
        """The saved operations and weights, as a MIL function."""
        weights = self.path / "Data" / _AUTHOR / "weights"
        try:
            with quiet():
                return load_program(self.spec, self.spec.specificationVersion, str(weights)).functions["main"]
        except Exception as error:  # the loader raises whatever a damaged part leads to
            raise InputError(f"{self.path}: its operations or weights cannot be read: {error}") from None
