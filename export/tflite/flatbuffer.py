"""Reading a .tflite file's structure."""

import struct
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

from cofida_mobile.errors import InputError

OPERATION_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPE_NAMES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}


def read_model(path: Path) -> schema.ModelT:
    content = path.read_bytes()
    try:
        if schema.Model.ModelBufferHasIdentifier(content, 0):
            return schema.ModelT.InitFromPackedBuf(content)
    except struct.error, ValueError, TypeError, IndexError:
        pass
    raise InputError(f"{path}: not a TFLite file, or cut off")


def operation_name(model: schema.ModelT, operator: schema.OperatorT) -> str:
    code = model.operatorCodes[operator.opcodeIndex]
    return OPERATION_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
