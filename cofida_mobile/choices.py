"""The fixed choices of the commands. This imports nothing heavy, so `--help` stays quick."""

from typing import Literal

Protocol = Literal["all-labels", "unlabelled-target"]
SplitChoice = Literal["all", "train", "val", "test"]
Precision = Literal["int8", "w8", "fp16", "fp32"]
Target = Literal["coreml", "tflite", "all"]
EXPORT_SUFFIXES = {"coreml": ".mlpackage", "tflite": ".tflite"}  # by back end
DEFAULT_MARGIN = 0.05  # of the release gate
