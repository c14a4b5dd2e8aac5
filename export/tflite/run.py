"""Running a saved .tflite file."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert

from cofida_mobile.errors import InputError
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.inference.batches import MAX_SHARDS, concatenated
from cofida_mobile.utils.progress import note
from cofida_mobile.utils.threads import CORES, in_threads

from ..backend import FileOutputs, Runtime, Tracer
from ..info import KEY, ModelInfo
from ..quiet import quiet
from .flatbuffer import read_model


def read_info(path: Path) -> ModelInfo:
    model = read_model(path)
    entries = (model.buffers[entry.buffer].data for entry in model.metadata or () if entry.name == KEY.encode())
    return ModelInfo.stored_in(path, next(map(bytes, entries), None))


def open_runtime(path: Path) -> Runtime:
    return _runtime("LiteRT", path)


def open_runtimes(path: Path) -> list[Runtime]:
    runtimes = [open_runtime(path)]
    if (found := find_spec("tensorflow")) and found.origin:  # uninstalling it may leave an empty folder
        try:
            with quiet():
                import tensorflow as tf
        except Exception as error:  # whatever a mismatch with NumPy or protobuf leads to
            note(f"tf.lite is not judged, since TensorFlow cannot be imported: {error}")
        else:
            runtimes.append(_runtime("tf.lite", path, tf.lite.Interpreter))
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


def _runtime(name: str, path: Path, kind: Any = litert.Interpreter) -> Runtime:
    """An interpreter has one thread, as an app's would. A batch is sharded over several."""
    content = path.read_bytes()
    interpreters = [open_interpreter(path, kind)]
    image, tensors = interpreters[0].get_input_details()[0], interpreters[0].get_output_details()
    names = ["probabilities", *(tensor["name"] for tensor in tensors[1:])]

    def on_shard(interpreter: Any, shard: Pixels) -> FileOutputs:
        rows = []
        for photo in shard:
            interpreter.set_tensor(image["index"], photo[None])
            interpreter.invoke()
            rows.append([interpreter.get_tensor(tensor["index"]) for tensor in tensors])
        return FileOutputs.named(dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True)))

    def outputs(pixels: Pixels) -> FileOutputs:
        if (count := min(CORES, MAX_SHARDS, len(pixels))) == 1:
            return on_shard(interpreters[0], pixels)
        interpreters.extend(open_interpreter(content, kind) for _ in range(count - len(interpreters)))
        shards = zip(interpreters, np.array_split(pixels, count), strict=False)
        return concatenated(list(in_threads(lambda pair: on_shard(*pair), shards)))

    return Runtime(name, outputs)
