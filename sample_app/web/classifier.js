// The exported .tflite file on LiteRT.js: pixels in, probabilities and the retake check out.

import { loadAndCompile, loadLiteRt, supportsFeature, Tensor } from "@litertjs/core";
import { readInfo } from "./model-info.js";

let runtime;

async function startRuntime() {
  // With JSPI, a model may run partly on the GPU. Without it, one unsupported operation sends all of it to the CPU.
  const jspi = Boolean(navigator.gpu) && (await supportsFeature("jspi"));
  return loadLiteRt("node_modules/@litertjs/core/wasm/", { jspi });
}

export async function download(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(`${address} could not be loaded (HTTP ${response.status}).`);
  return response;
}

export async function downloadBytes(address) {
  return new Uint8Array(await (await download(address)).arrayBuffer());
}

export class Classifier {
  #compiled;

  /** `accelerator` is "wasm" or "webgpu". */
  static async load(model, accelerator = "wasm") {
    const info = readInfo(model);
    await (runtime ??= startRuntime());
    const compiled = await loadAndCompile(model, { accelerator });
    if (compiled.options.accelerator !== accelerator) {
      compiled.delete();
      throw new Error("LiteRT.js cannot run all of this model there, and would fall back to the CPU.");
    }
    return new Classifier(info, compiled);
  }

  constructor(info, compiled) {
    this.info = info;
    this.#compiled = compiled;
  }

  get fullyAccelerated() {
    return this.#compiled.isFullyAccelerated;
  }

  /** `pixels` is size×size×3 bytes of RGB. Normalisation and softmax are inside the model. */
  async run(pixels) {
    const input = new Tensor(pixels, [1, this.info.size, this.info.size, 3]);
    let outputs = [];
    try {
      outputs = await this.#compiled.run(input);
      const probabilities = Array.from(await outputs[0].data());
      return { probabilities, retake: outputs[1] ? Array.from(await outputs[1].data()) : [1] };
    } finally {
      for (const tensor of [input, ...outputs]) tensor.delete();
    }
  }

  /** A retake comes first. Otherwise the positive classes' sum decides against the threshold, never the top class. */
  decide({ probabilities, retake }) {
    const { classes, positive, threshold, retake_reasons: reasons = [] } = this.info;
    const score = positive.reduce((sum, name) => sum + probabilities[classes.indexOf(name)], 0);
    // NaN is below every threshold, and would read as "not flagged".
    if (![score, ...retake].every(Number.isFinite)) throw new Error("The model's answer is not a number.");
    return { score, flagged: score >= threshold, retake: [null, ...reasons][retake.indexOf(Math.max(...retake))] };
  }
}
