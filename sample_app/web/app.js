// The sample app's page. Everything happens in this tab: no photo is sent anywhere.

import { Classifier, downloadBytes } from "./classifier.js";
import { $, element, percent } from "./dom.js";
import { Framer } from "./framer.js";
import { decode, prepare } from "./photo.js";
import { retakeAdvice } from "./retake.js";

const framer = new Framer($("stage"), $("zoom"));
let classifier;
let photo;
let queue = Promise.resolve();

/** One job at a time, so that an answer can never appear under a later photo. */
function enqueue(job) {
  queue = queue.then(job).catch((error) => {
    $("answer").hidden = true;
    Object.assign($("error"), { hidden: false, textContent: error.message });
  });
}

async function start() {
  try {
    classifier = await Classifier.load(await downloadBytes("model.tflite"));
  } finally {
    $("loading").hidden = true;
  }
  const { positive, identity, precision, camera, terms, size } = classifier.info;
  await classifier.probabilities(new Uint8Array(size * size * 3)); // the first run is the slowest
  for (const place of document.querySelectorAll(".task")) place.textContent = positive.join(" or ");
  $("model").textContent = `Model ${identity}, ${precision}${camera ? `, for ${camera} photos` : ""}.`;
  $("unverified").hidden = classifier.info.threshold_verified === true;
  $("terms").textContent = terms.join(" ");
  for (const input of [$("camera"), $("library")]) input.disabled = false;
}

async function open(file, started) {
  for (const id of ["answer", "error", "framing"]) $(id).hidden = true;
  $("welcome").hidden = false;
  photo?.close();
  photo = await decode(file);
  framer.show(photo, classifier.info.size);
  $("welcome").hidden = true;
  $("framing").hidden = false;
  await classify(started);
}

async function classify(started) {
  const { info } = classifier;
  const pixels = prepare(photo, info.size, framer.box);
  const modelStarted = performance.now();
  const probabilities = await classifier.probabilities(pixels);
  const modelTime = performance.now() - modelStarted;
  const { score, flagged } = classifier.decide(probabilities);
  const advice = retakeAdvice(pixels, info);

  $("retake").hidden = !advice.length;
  $("advice").replaceChildren(...advice.map((line) => element("li", {}, line)));
  $("decision").textContent = flagged ? "Flagged" : advice.length ? "Unreliable" : "Not flagged";
  $("meaning").textContent = flagged
    ? "At or above the model's threshold. Have a doctor look at it."
    : "Below the model's threshold. That does not mean it is harmless.";
  // Rounded figures must not look equal when one is below the other.
  const digits = [1, 2, 3].find((count) => percent(score, count) !== percent(info.threshold, count)) ?? 4;
  $("score").textContent = percent(score, digits);
  $("threshold").textContent = percent(info.threshold, digits);
  $("meter").style.setProperty("--score", score);
  $("meter").style.setProperty("--threshold", info.threshold);
  $("latency").textContent = `${Math.round(performance.now() - started)} ms in all, model ${modelTime.toFixed(1)} ms`;
  Object.assign($("answer"), { hidden: false, className: flagged ? "card flagged" : "card" });
  $("error").hidden = true;
}

for (const input of [$("camera"), $("library")]) {
  input.addEventListener("change", () => {
    const [file] = input.files;
    const started = performance.now();
    input.value = ""; // or picking the same file again would do nothing
    if (file) enqueue(() => open(file, started));
  });
}
framer.addEventListener("input", () => $("answer").classList.add("stale"));
framer.addEventListener("change", () => enqueue(() => classify(performance.now())));
enqueue(start);
