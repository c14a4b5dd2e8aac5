"""What can be checked of the apps without Xcode or the Android SDK."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tree_sitter_kotlin
import tree_sitter_swift
from pydantic.alias_generators import to_camel
from tree_sitter import Language, Parser

from cofida_mobile import api
from cofida_mobile.description import DECISIONS, RETAKE_REASONS
from cofida_mobile.export.device.judge import MAX_PIXEL_ERROR
from cofida_mobile.export.device.kit import read_pixels
from cofida_mobile.export.device.page import WEB
from cofida_mobile.export.device.results import Results, UnitResults
from cofida_mobile.export.info import KEY, ModelInfo
from cofida_mobile.export.tflite.run import read_info
from cofida_mobile.imaging.photos import RESIZE_RULE

APPS = Path(__file__).parents[1] / "sample_app"
KOTLIN = APPS / "android/cofida/src/main/kotlin/org/example/cofida"

# Reads a kit's photo, its pixels and the model's outputs from each line. Prints its own pixels' error, and its answer.
KOTLIN_PROBE = """
import java.io.File
import javax.imageio.ImageIO
import org.example.cofida.plain.*

fun main(given: Array<String>) {
    println(TfliteMetadata(File(given[0]).readBytes())["cofida_mobile"])
    for (line in generateSequence(::readLine)) {
        val parts = line.split(";")
        val (photo, theirs) = Pair(ImageIO.read(File(parts[0])), File(parts[1]).readBytes())
        val colours = photo.getRGB(0, 0, photo.width, photo.height, null, 0, photo.width)
        val bytes = ByteArray(3 * colours.size) { (colours[it / 3] shr (16 - 8 * (it % 3))).toByte() }
        val ours = stretch(bytes, 3, photo.width, photo.height, 48)
        val error = ours.indices.sumOf { Math.abs(ours.level(it) - theirs.level(it)) } / ours.size.toDouble()
        val outputs = parts.drop(2).map { row -> row.split(" ").map(String::toFloat).toFloatArray() }
        val answer = answerOf(outputs, listOf("other", "melanoma"), listOf("melanoma"), given.drop(1))
        println("$error ${answer.decision.name.lowercase()} ${answer.reason} ${answer.score}")
    }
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
    "reader", [WEB / "model-info.js", APPS / "ios/Cofida/Sources/Cofida/ModelInfo.swift", KOTLIN / "ModelInfo.kt"]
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
def test_the_plain_kotlin_against_the_kit(exported, tmp_path):
    (tmp_path / "Probe.kt").write_text(KOTLIN_PROBE)
    quick = "-J-XX:TieredStopAtLevel=1"
    subprocess.run(
        ["kotlinc", quick, KOTLIN / "plain", "Probe.kt", "-include-runtime", "-d", "probe.jar"],
        cwd=tmp_path,
        check=True,
    )
    kit, model = api.parity_kit(exported, tmp_path / "kit"), api.load_model(exported / "model.tflite")
    rows = [row for row, image in enumerate(kit.images) if image.kind == "plain JPEG"]  # the JVM turns no photo
    outputs = model.runtime.outputs(read_pixels(tmp_path / "kit")[rows])
    lines = (
        ";".join([kit.images[row].file, kit.images[row].pixels, *(" ".join(map(str, part)) for part in parts)])
        for row, *parts in zip(rows, *outputs, strict=True)
    )
    command = ["java", "-jar", tmp_path / "probe.jar", model.path, *RETAKE_REASONS]
    info, *printed = subprocess.check_output(
        command, input="\n".join(lines), text=True, cwd=tmp_path / "kit"
    ).splitlines()

    errors, decisions, reasons, scores = zip(*map(str.split, printed), strict=True)
    assert ModelInfo.model_validate(json.loads(info)) == read_info(model.path)
    assert max(map(float, errors)) < MAX_PIXEL_ERROR
    assert list(decisions) == [DECISIONS[index] for index in model.description.decisions(outputs.grounds)]
    assert list(reasons) == [("null", *RETAKE_REASONS)[index] for index in outputs.grounds.retakes]
    assert list(map(float, scores)) == pytest.approx(outputs.probabilities[:, 1], abs=1e-6)


@pytest.mark.parametrize("view", [WEB / "app.js", APPS / "ios/App/AnswerView.swift", *sources("CheckScreen.kt")])
def test_each_app_has_advice_for_each_retake(view):
    assert [reason for reason in RETAKE_REASONS if reason not in view.read_text(encoding="utf-8")] == []
