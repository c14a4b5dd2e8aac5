// The page of `cofida-mobile parity --serve`. It only measures; the verdict comes back from the terminal.

import { $, element, percent } from "./dom.js";
import { runKit } from "./parity-runner.js";

const HEADLINES = { pass: "Passed", fail: "Failed", inconclusive: "No verdict" };

function showProgress(done, total) {
  Object.assign($("progress"), { max: total, value: done });
  $("detail").textContent = `Image ${done} of ${total}. Keep this page open.`;
}

async function send(results) {
  const response = await fetch("results", { method: "POST", body: JSON.stringify(results) });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

function showOutcome(verdict, headline, lines) {
  $("outcome").classList.add(verdict);
  $("verdict").textContent = headline;
  $("detail").replaceChildren(...lines.map((line) => element("span", {}, line)));
  $("progress").hidden = true;
}

function unitCard(unit) {
  const row = (name, figure) => {
    const cells = [unit.from_pixels, unit.from_files].map((stage) => element("td", {}, figure(stage)));
    return element("tr", {}, element("th", { scope: "row" }, name), ...cells);
  };
  const heads = ["", "From pixels", "From files"].map((name) => element("th", { scope: "col" }, name));
  const table = element(
    "table",
    {},
    element("tr", {}, ...heads),
    row("Mean error", ({ agreement }) => agreement.mean_error.toFixed(4)),
    row("Largest error", ({ agreement }) => agreement.max_error.toFixed(4)),
    row("Same decision", ({ agreement }) => percent(agreement.same_decision)),
    row("Flags kept", ({ agreement: { flags, flags_lost } }) => `${flags - flags_lost} of ${flags}`),
    row("Verdict", ({ verdict }) => element("strong", { className: verdict }, HEADLINES[verdict])),
  );
  return card(unit.compute_unit, `${unit.latency_ms.toFixed(1)} ms an image`, table);
}

function card(title, aside, content) {
  const heading = element("div", { className: "spread" }, element("h3", {}, title), element("small", {}, aside));
  return element("section", { className: "card" }, heading, content);
}

try {
  const results = await runKit(showProgress);
  const { verdict, faults, units, photos, not_tried: notTried = {} } = await send(results);
  const passed = () => `This browser answers as PyTorch does on ${photos.real + photos.generated} images.`;
  showOutcome(verdict, HEADLINES[verdict], verdict === "pass" ? [passed()] : faults);
  const skipped = Object.entries(notTried).map(([name, why]) => card(name, "not tried", element("p", {}, why)));
  $("units").append(...units.map(unitCard), ...skipped);
} catch (error) {
  showOutcome("inconclusive", "Interrupted", [error.message, "If the command is still waiting, reload this page."]);
}
