// The exported .tflite file on LiteRT.js: pixels in, the decision out.

import { loadAndCompile, loadLiteRt, supportsFeature, Tensor } from "@litertjs/core";
import { ModelError, readInfo } from "./model-info.js";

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

  /** `pixels` is size×size×3 bytes of RGB. Resolves to { decision, reason, score, probabilities }. */
  async run(pixels) {
    const input = new Tensor(pixels, [1, this.info.size, this.info.size, 3]);
    let outputs = [];
    try {
      outputs = await this.#compiled.run(input);
      const values = await Promise.all(outputs.map(async (tensor) => Array.from(await tensor.data())));
      return this.#answer(values[0], this.info.retake_reasons?.length ? values[1] : [1], values.at(-1));
    } finally {
      for (const tensor of [input, ...outputs]) tensor.delete();
    }
  }

  #answer(probabilities, retake, oneHot) {
    const { classes, positive, threshold, decisions, retake_reasons: reasons = [] } = this.info;
    const score = positive.reduce((sum, name) => sum + probabilities[classes.indexOf(name)], 0);
    if (![score, ...retake].every(Number.isFinite)) throw new ModelError("The model's answer is not a number.");
    const reason = top([null, ...reasons], retake);
    // A file of format 1 or 2 has no output for the decision.
    const decision = decisions ? top(decisions, oneHot) : reason ? "retake" : score >= threshold ? "flagged" : "not_flagged";
    return { decision, reason, score, probabilities };
  }
}

const top = (labels, values) => labels[values.indexOf(Math.max(...values))];
