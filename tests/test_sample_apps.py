"""What can be checked of the apps without Xcode or the Android SDK."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tree_sitter_kotlin
import tree_sitter_swift
from PIL import Image
from pydantic.alias_generators import to_camel
from tree_sitter import Language, Parser

from cofida_mobile.description import RETAKE_REASONS
from cofida_mobile.export.device.page import WEB
from cofida_mobile.export.device.results import Results, UnitResults
from cofida_mobile.export.info import KEY, ModelInfo
from cofida_mobile.export.tflite.run import read_info
from cofida_mobile.imaging.generated import random_lesions
from cofida_mobile.imaging.photos import RESIZE_RULE

APPS = Path(__file__).parents[1] / "sample_app"
KOTLIN = APPS / "android/app/src/main/kotlin/org/example/cofida"

KOTLIN_PROBE = """
import java.io.File
import org.example.cofida.*

fun main(paths: Array<String>) {
    val pixels = stretch(File(paths[1]).readBytes(), 3, 250, 40, 64)
    File(paths[2]).writeBytes(pixels)
    val info = TfliteMetadata(File(paths[0]).readBytes())["cofida_mobile"]
    System.out.write("$info".toByteArray())
    System.out.flush()
}
"""


def sources(pattern):
    found = [path for path in APPS.rglob(pattern) if "build" not in path.relative_to(APPS).parts]
    assert found
    return found


@pytest.mark.parametrize(("pattern", "grammar"), [("*.swift", tree_sitter_swift), ("*.kt*", tree_sitter_kotlin)])
def test_the_sources_parse(pattern, grammar):
    parser = Parser(Language(grammar.language()))
    assert parser.parse(b"class Unclosed {").root_node.has_error
    assert [path.name for path in sources(pattern) if parser.parse(path.read_bytes()).root_node.has_error] == []


def test_the_android_resources_that_the_code_names_exist():
    defined = {entry.get("name") for path in sources("*.xml") for entry in ElementTree.parse(path).iter("string")}
    assert {name for path in sources("*.kt") for name in re.findall(r"R\.string\.(\w+)", path.read_text())} == defined


@pytest.mark.parametrize(
    "reader", [WEB / "model-info.js", APPS / "ios/Sources/ModelInfo.swift", KOTLIN / "ModelInfo.kt"]
)
def test_each_app_knows_todays_metadata(reader):
    source = reader.read_text(encoding="utf-8")
    assert f'"{KEY}"' in source
    assert f'"{RESIZE_RULE}"' in source
    assert f"format = {ModelInfo.model_fields['format'].default}\n" in source.lower().replace(";", "")


def test_the_native_runners_write_the_fields_that_the_judge_reads():
    fields = {*Results.model_fields, *UnitResults.model_fields}
    swift, (kotlin,) = APPS / "ios/Tests/Formats.swift", sources("ParityTest.kt")
    assert {name for name in fields if f" {to_camel(name)}" not in swift.read_text()} == set()
    assert {name for name in fields if f'("{name}",' not in kotlin.read_text()} == {"accelerated_share"}


@pytest.mark.skipif(not shutil.which("kotlinc"), reason="needs the Kotlin compiler")
def test_the_plain_kotlin_agrees_with_python(shared_export, tmp_path):
    photo, model = Image.fromarray(random_lesions(1, 250)[0][100:140]), shared_export / "model.tflite"
    (tmp_path / "photo").write_bytes(photo.tobytes())
    (tmp_path / "Probe.kt").write_text(KOTLIN_PROBE)
    plain = [KOTLIN / name for name in ("Resize.kt", "TfliteMetadata.kt")]
    subprocess.run(["kotlinc", *plain, "Probe.kt", "-include-runtime", "-d", "probe.jar"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["java", "-jar", "probe.jar", model, "photo", "pixels"], cwd=tmp_path)

    pixels = np.fromfile(tmp_path / "pixels", np.uint8).reshape(64, 64, 3)
    assert np.abs(pixels.astype(int) - photo.resize((64, 64), Image.Resampling.BILINEAR)).max() <= 1
    assert ModelInfo.model_validate(json.loads(printed)) == read_info(model)


@pytest.mark.parametrize("view", [WEB / "app.js", APPS / "ios/Sources/AnswerView.swift", KOTLIN / "CheckScreen.kt"])
def test_each_app_has_advice_for_each_retake(view):
    assert [reason for reason in RETAKE_REASONS if reason not in view.read_text(encoding="utf-8")] == []
