"""A whole back end in one file: PyTorch's own exported program, in fp32."""

from collections import Counter

import torch

from cofida_mobile.export.backend import Audit, FileOutputs, Runtime
from cofida_mobile.export.info import KEY, ModelInfo
from cofida_mobile.export.phone_model import PhoneModel

TO_RUN = TO_WRITE = ("torch",)


class Writer:
    def write(self, export_input, path, info, plan):
        image = torch.zeros(1, export_input.size, export_input.size, 3, dtype=torch.uint8)
        program = torch.export.export(PhoneModel(export_input, planar=False), (image,))
        torch.export.save(program, path, extra_files={KEY: info.model_dump_json()})


def read_info(path):
    torch.export.load(path, extra_files=(extras := {KEY: ""}))
    return ModelInfo.stored_in(path, extras[KEY])


def open_runtime(path):
    run = torch.no_grad()(torch.export.load(path).module())

    def outputs(pixels):
        rows = [run(photo[None]) for photo in torch.tensor(pixels)]
        return FileOutputs.named({name: torch.cat([row[name] for row in rows]).numpy() for name in rows[0]})

    return Runtime("PyTorch", outputs)


def open_runtimes(path):
    return [open_runtime(path)]


def open_tracer(path):
    return lambda photo: {}


def audit(path):
    operations = Counter(str(node.target) for node in torch.export.load(path).graph.nodes if node.op == "call_function")
    return Audit(operations=operations, int8_share=0, accelerator="CPU", accelerated_share=1, not_accelerated=())
