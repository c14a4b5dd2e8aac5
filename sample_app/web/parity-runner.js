// Runs a parity kit through the app's own code, twice: from the prepared pixels, and from the photo files.

import { sha256 } from "@noble/hashes/sha2.js"; // crypto.subtle is missing on plain HTTP
import { bytesToHex } from "@noble/hashes/utils.js";
import { Classifier, download, downloadBytes } from "./classifier.js";
import { decode, prepare } from "./photo.js";

const MODEL = "model.tflite";
const ACCELERATORS = { WebAssembly: "wasm", WebGPU: "webgpu" };

/** Returns the results for `cofida-mobile parity` to judge. What went wrong is in them, as null or as a reason. */
export async function runKit(onProgress) {
  const kit = await (await download("kit/kit.json")).json();
  const model = await downloadBytes(MODEL);
  const { units, notTried } = await loadUnits(model);
  const pixelErrors = [];

  for (const image of units.length ? kit.images : []) {
    const pixels = await downloadBytes(`kit/${image.pixels}`);
    const ours = await prepareOrNull(await (await download(`kit/${image.file}`)).blob(), kit.size);
    pixelErrors.push(ours && meanDifference(ours, pixels));
    for (const unit of units) {
      const started = performance.now();
      unit.fromPixels.push(await answerOrNull(unit.classifier, pixels));
      unit.times.push(performance.now() - started);
      unit.fromFiles.push(ours && (await answerOrNull(unit.classifier, ours)));
    }
    onProgress(pixelErrors.length, kit.images.length);
  }
  return {
    format: 2,
    kit: kit.id,
    model: MODEL,
    sha256: bytesToHex(sha256(model)),
    device: navigator.userAgent,
    runtime: "LiteRT.js",
    runs: units.map((unit) => ({
      compute_unit: unit.name,
      latency_ms: unit.times.sort((a, b) => a - b)[unit.times.length >> 1],
      from_pixels: unit.fromPixels.map((answer) => answer?.probabilities ?? null),
      from_files: unit.fromFiles.map((answer) => answer?.probabilities ?? null),
      decisions: unit.fromPixels.map((answer) => answer?.decision ?? null),
    })),
    not_tried: notTried,
    pixel_errors: pixelErrors,
  };
}

async function loadUnits(model) {
  const units = [];
  const notTried = {};
  for (const [name, accelerator] of Object.entries(ACCELERATORS)) {
    try {
      if (accelerator === "webgpu") await requireWebGpu();
      const classifier = await Classifier.load(model, accelerator);
      const partly = accelerator === "webgpu" && !classifier.fullyAccelerated;
      units.push({ name: partly ? `${name} and CPU` : name, classifier, fromPixels: [], fromFiles: [], times: [] });
    } catch (error) {
      notTried[name] = String(error.message ?? error);
      if (accelerator === "wasm") break; // the app runs on this one, so no other may pass in its place
    }
  }
  return { units, notTried };
}

async function requireWebGpu() {
  if (!isSecureContext) throw new Error("Plain HTTP is not a secure context, so the browser withholds it.");
  if (!(await navigator.gpu?.requestAdapter())) throw new Error("This browser offers no GPU.");
}

async function prepareOrNull(file, size) {
  let photo;
  try {
    photo = await decode(file);
    return prepare(photo, size);
  } catch (error) {
    console.error(error);
    return null;
  } finally {
    photo?.close();
  }
}

function answerOrNull(classifier, pixels) {
  return classifier.run(pixels).catch((error) => {
    console.error(error);
    return null;
  });
}

function meanDifference(a, b) {
  let sum = 0;
  for (let at = 0; at < b.length; at++) sum += Math.abs(a[at] - b[at]);
  return sum / b.length;
}
