"""Running a saved .tflite file."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert

from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import Pixels

from ..backend import FileOutputs, Runtime, Tracer
from ..info import KEY, ModelInfo
from ..quiet import quiet
from .flatbuffer import read_model


def read_info(path: Path) -> ModelInfo:
    model = read_model(path)
    entries = (model.buffers[entry.buffer].data for entry in model.metadata or () if entry.name == KEY.encode())
    return ModelInfo.stored_in(path, next(map(bytes, entries), None))


def open_runtime(path: Path) -> Runtime:
    return _runtime("LiteRT", open_interpreter(path))


def open_runtimes(path: Path) -> list[Runtime]:
    runtimes = [open_runtime(path)]
    if (found := find_spec("tensorflow")) and found.origin:  # uninstalling it may leave an empty folder
        with quiet():
            import tensorflow as tf
        runtimes.append(_runtime("tf.lite", open_interpreter(path, tf.lite.Interpreter)))
    return runtimes


def open_tracer(path: Path) -> Tracer:
    interpreter = open_interpreter(path, **KEEPING_TENSORS)
    tensors = [tensor for tensor in interpreter.get_tensor_details() if tensor["name"].startswith("layer_")]

    def real_values(tensor: dict) -> np.ndarray:
        scale, zero = tensor["quantization"]
        return (interpreter.get_tensor(tensor["index"]).astype(np.float32) - zero) * (scale or 1)

    def trace(photo: Pixels) -> dict[str, np.ndarray]:
        invoke(interpreter, photo)
        return {tensor["name"]: real_values(tensor) for tensor in tensors}

    return trace


# XNNPACK keeps its intermediate values to itself, so LiteRT's own kernels run instead.
KEEPING_TENSORS: dict[str, Any] = {
    "experimental_preserve_all_tensors": True,
    "experimental_op_resolver_type": litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def open_interpreter(model: Path | bytes, kind: Any = litert.Interpreter, **options: Any) -> Any:
    content = model.read_bytes() if isinstance(model, Path) else model
    try:
        with quiet():
            interpreter = kind(model_content=content, num_threads=1, **options)
            interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        name = model if isinstance(model, Path) else "the converted model"
        raise InputError(f"{name}: the runtime cannot load it: {error}") from None
    return interpreter


def invoke(interpreter: Any, photo: Pixels) -> None:
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], photo[None])
    interpreter.invoke()


def _runtime(name: str, interpreter: Any) -> Runtime:
    image, tensors = interpreter.get_input_details()[0], interpreter.get_output_details()
    names = ["probabilities", *(tensor["name"] for tensor in tensors[1:])]

    def outputs(pixels: Pixels) -> FileOutputs:
        rows = []
        for photo in pixels:
            interpreter.set_tensor(image["index"], photo[None])
            interpreter.invoke()
            rows.append([interpreter.get_tensor(tensor["index"]) for tensor in tensors])
        return FileOutputs.named(dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True)))

    return Runtime(name, outputs)
