// The buttons under a finished turn. They are no part of its output, so no saved file has them.

import { askAfresh } from "./link.js";

/** @import { CellWidget, Json, Kernel, Panel, Summary } from "./types.js" */

/** @type {Record<string, [label: string, hint: string]>} */
const BUTTONS = {
  undo: ["Undo", "Take back what this turn changed"],
  keep: ["Keep as cells", "Put this turn's code into a cell below"],
  again: ["Ask again", "Run this cell, and ask the model afresh"],
};

/** @type {WeakMap<CellWidget, { bar: HTMLElement, view: string, isCurrent(): boolean }>} */
const offered = new WeakMap();
/** @type {WeakSet<CellWidget>} */
const watched = new WeakSet();

/** @type {{ run(panel: Panel, cell: CellWidget): unknown }} Set by the plug-in, which has JupyterLab's own. */
export const cellRunner = { run() {} };

/** @param {CellWidget} cell */
export function withdrawActions(cell) {
  offered.get(cell)?.bar.remove();
  offered.delete(cell);
}

/**
 * Has the kernel do what a button says, in its turn among the queued cells. Returns what it says of it.
 * @param {Kernel} kernel
 * @param {Summary} summary
 * @param {string} action
 */
async function inKernel(kernel, { view, cell }, action) {
  const values = [view, action].map((value) => JSON.stringify(value));
  const code =
    `get_ipython().magics_manager.registry["AgentMagics"].press(${values})`;
  const request = { code, store_history: false, stop_on_error: false };
  const future = kernel.requestExecute(request, true, { cellId: cell });
  let said = "";
  future.onIOPub = (/** @type {Json} */ { content }) =>
    said += content.text ?? content.evalue ?? "";
  await future.done;
  return said.trim() || "It was not done, as a cell before it failed.";
}

/**
 * Draws a turn's buttons under its cell, until `isCurrent` says that its output has gone.
 * @param {() => Panel | undefined} openView
 * @param {Kernel} kernel
 * @param {CellWidget} cell
 * @param {Summary} summary
 * @param {() => boolean} isCurrent
 */
export function offerActions(openView, kernel, cell, summary, isCurrent) {
  if (offered.get(cell)?.view !== summary.view) withdrawActions(cell);
  const bar = offered.get(cell)?.bar ?? document.createElement("div");
  const status = bar.querySelector("span") ?? document.createElement("span");
  status.role = "status";

  /** @param {string} action */
  async function act(action) {
    const panel = openView();
    if (action === "again" && panel) {
      askAfresh(summary.cell);
      return cellRunner.run(panel, cell);
    }
    const buttons = bar.querySelectorAll("button");
    for (const button of buttons) button.disabled = true;
    status.textContent = "Waiting for the kernel…";
    status.textContent = await inKernel(kernel, summary, action).catch(String);
    for (const button of buttons) button.disabled = false;
  }

  const buttons = (summary.actions ?? []).map((action) => {
    const [textContent, title] = BUTTONS[action];
    const button = document.createElement("button");
    button.onclick = ({ detail }) => detail < 2 && act(action);
    return Object.assign(button, { textContent, title });
  });
  bar.className = "squilla-bar-of-buttons";
  bar.dataset.actions = summary.actions?.join(" ") ?? "";
  bar.dataset.lmSuppressShortcuts = "true";
  bar.replaceChildren(...buttons, status);
  if (!bar.parentNode && buttons.length) cell.node.append(bar);
  offered.set(cell, { bar, view: summary.view, isCurrent });
  if (!watched.has(cell)) {
    watched.add(cell);
    cell.model.outputs?.changed.connect(() =>
      queueMicrotask(() =>
        offered.get(cell)?.isCurrent() || withdrawActions(cell)
      )
    );
  }
}
