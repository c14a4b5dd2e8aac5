// The sample app's page. Everything happens in this tab: no photo is sent anywhere.

import { Classifier, downloadBytes } from "./classifier.js";
import { $, percent } from "./dom.js";
import { Framer } from "./framer.js";
import { decode, prepare } from "./photo.js";

const ADVICE = {
  no_lesion: "No spot was found. Put one in the middle of the photo.",
  too_far: "The spot is too far away. Move closer, or tighten the frame.",
  blurred: "It looks blurred. Hold the phone still, and let it focus.",
  glare: "There is glare on the spot. Turn away from the light, and avoid direct flash.",
  too_dark: "It is too dark. Find more light.",
};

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

export async function start() {
  classifier = await Classifier.load(await downloadBytes("model.tflite"));
  const { positive, task, identity, precision, camera, terms, size } = classifier.info;
  await classifier.run(new Uint8Array(size * size * 3)); // the first run is the slowest
  for (const place of document.querySelectorAll(".task")) place.textContent = task || positive.join(" or ");
  $("unchecked").hidden = Boolean(classifier.info.retake_reasons?.length);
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
  const { decision, reason, score } = await classifier.run(pixels);
  const modelTime = performance.now() - modelStarted;
  const [retake, flagged] = [decision === "retake", decision === "flagged"];

  $("error").hidden = true;
  $("figures").hidden = $("reading").hidden = retake; // the score of such a photo means nothing
  Object.assign($("answer"), { hidden: false, className: `card ${retake ? "retake" : flagged ? "flagged" : ""}` });
  $("decision").textContent = retake ? "Please retake" : flagged ? "Flagged" : "Not flagged";
  $("meaning").textContent = retake
    ? `${ADVICE[reason] ?? ""} If it keeps asking, have a doctor look at the spot.`
    : flagged
      ? "At or above the model's threshold. Have a doctor look at it."
      : "Below the model's threshold. That does not mean it is harmless.";
  // Rounded figures must not look equal when one is below the other.
  const digits = [1, 2, 3].find((count) => percent(score, count) !== percent(info.threshold, count)) ?? 4;
  $("score").textContent = retake ? "" : percent(score, digits);
  $("threshold").textContent = percent(info.threshold, digits);
  $("meter").style.setProperty("--score", score);
  $("meter").style.setProperty("--threshold", info.threshold);
  $("latency").textContent = `${Math.round(performance.now() - started)} ms in all, model ${modelTime.toFixed(1)} ms`;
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
