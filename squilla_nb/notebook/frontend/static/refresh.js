// Refresh: lists the cells that would bring the notebook up to date, and runs those that the user leaves ticked.

import { askKernel, cellRunner, withNextRun } from "./running.js";

/** @import { Json, Panel, RefreshPlan, RefreshRow } from "./types.js" */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Json} properties
 * @param {(Node | string)[]} children
 */
function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/**
 * Returns a sentence with its `names` as code.
 * @param {string} text
 */
export const withCode = (text) => text.split("`").map((part, index) => index % 2 ? element("code", {}, part) : part);

/** @param {number} seconds */
const duration = (seconds) => seconds < 60 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;

/** @param {RefreshRow} row */
function drawRow({ id, number, title, why, seconds, writes }) {
  return element(
    "label",
    {},
    element("input", { type: "checkbox", checked: true, value: id }),
    element("b", {}, `Cell ${number}`),
    element("span", { className: "squilla-title" }, title),
    element("span", { className: "squilla-took" }, duration(seconds)),
    element(
      "small",
      {},
      ...withCode(why[0].toUpperCase() + why.slice(1)),
      writes && element("strong", {}, ` · writes ${writes}`),
    ),
  );
}

/**
 * Runs cells until one fails. None is queued ahead, as JupyterLab would clear its output at once.
 * @param {Panel} panel
 * @param {string[]} ids
 */
async function runCells(panel, ids) {
  for (const id of ids) {
    const cell = panel.content.widgets.find(({ model }) => model.sharedModel.id === id);
    if (!cell) continue;
    withNextRun(id, "renew");
    if (!await cellRunner.run(panel, cell)) return;
  }
}

/**
 * Shows a plan. Nothing runs until the user confirms it.
 * @param {Panel} panel
 * @param {RefreshPlan} plan
 */
export function offerRefresh(panel, { cells, refusal }) {
  document.querySelector(".squilla-refresh")?.remove();
  const lead = cells.length
    ? "These cells will run, in this order. A stale answer is written again from the same code."
    : refusal || "Nothing is out of date.";
  const run = element("button", { value: "run", className: "squilla-main" });
  const close = element("button", {}, cells.length ? "Cancel" : "Close");
  const form = element(
    "form",
    { method: "dialog" },
    element("h2", {}, "Refresh"),
    element("p", {}, ...withCode(lead)),
    element("div", {}, ...cells.map(drawRow)),
    element("footer", {}, close, cells.length ? run : ""),
  );
  const ticked = () => [...form.querySelectorAll("input")].filter((box) => box.checked);
  form.onchange = () => {
    const count = ticked().length;
    run.textContent = `Run ${count} cell${count === 1 ? "" : "s"}`;
    run.disabled = !count;
  };
  form.dispatchEvent(new Event("change"));
  const dialog = element("dialog", { className: "squilla-refresh" }, form);
  dialog.ariaLabel = "Refresh";
  dialog.dataset.lmSuppressShortcuts = "true";
  dialog.onclose = () => {
    dialog.remove();
    if (dialog.returnValue !== "run") return;
    runCells(panel, ticked().map((box) => box.value));
  };
  document.body.append(dialog);
  dialog.showModal();
  close.focus(); // it may open unasked, so a key that was meant for the notebook must not run it
}

/**
 * Asks the kernel what is out of date, and offers to run it.
 * @param {Panel} panel
 * @param {string} [cell] The one whose button was pressed.
 */
export async function refresh(panel, cell) {
  const kernel = panel.sessionContext.session?.kernel;
  const from = cell ?? panel.model.sharedModel.cells[0]?.id;
  const said = kernel &&
    await askKernel(kernel, from, "plan_refresh", cell ? [cell] : []);
  const refusal = "No agent cell has run in this kernel yet. Use Run All, which says which answers are stale.";
  offerRefresh(
    panel,
    said?.startsWith("{") ? JSON.parse(said) : { cells: [], refusal },
  );
}
