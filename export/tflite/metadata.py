"""TFLite's standard metadata and label files, as MediaPipe and Android Studio read them.

The package that writes these pins an old flatbuffers and a second OpenCV, so the few tables are built here.
"""

import io
import zipfile
from collections.abc import Mapping, Sequence

import flatbuffers

from ..info import AUTHOR, OUTPUT_MEANINGS, ModelInfo, output_labels, summary

NAME = "TFLITE_METADATA"
# Values of the enums in metadata_schema.fbs.
_FEATURE, _IMAGE, _RGB, _AXIS_LABELS = 1, 2, 1, 2

Table = Mapping[int, "str | int | Table | Sequence[Table]"]  # by field number


def standard_metadata(info: ModelInfo) -> bytes:
    image: Table = {0: "image", 1: f"RGB bytes: {info.resize}", 3: {0: _IMAGE, 1: {0: _RGB}}}
    outputs: list[Table] = [
        {0: name, 1: OUTPUT_MEANINGS[name], 3: {0: _FEATURE, 1: {}}, 6: [{0: f"{name}.txt", 2: _AXIS_LABELS}]}
        for name in output_labels(info.description)
    ]
    graph: Table = {2: [image], 3: outputs}
    model: Table = {
        0: info.task,
        1: summary(info),
        2: info.identity,
        3: [graph],
        4: AUTHOR,
        5: " ".join(info.terms),
        7: "1.0.0",
    }
    builder = flatbuffers.Builder()
    builder.Finish(_built(builder, model), b"M001")
    return bytes(builder.Output())


def with_labels(model: bytes, info: ModelInfo) -> bytes:
    """The label files travel in a zip archive behind the model."""
    with zipfile.ZipFile(content := io.BytesIO(model), "a") as archive:
        for name, labels in output_labels(info.description).items():
            archive.writestr(zipfile.ZipInfo(f"{name}.txt"), "\n".join(labels))  # with a fixed date
    return content.getvalue()


def _built(builder: flatbuffers.Builder, value: str | Table | Sequence[Table]) -> int:
    if isinstance(value, str):
        return builder.CreateString(value)
    if not isinstance(value, Mapping):
        offsets = [_built(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    children = {field: _built(builder, item) for field, item in value.items() if not isinstance(item, int)}
    builder.StartObject(max(value, default=-1) + 1)
    for field, item in value.items():
        if isinstance(item, int):
            builder.PrependUint8Slot(field, item, 0)
        else:
            builder.PrependUOffsetTRelativeSlot(field, children[field], 0)
    return builder.EndObject()
