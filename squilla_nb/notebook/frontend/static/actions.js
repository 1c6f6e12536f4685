// The buttons under a finished turn. They are no part of its output, so no saved file has them.

import { DIVIDER } from "./editor.js";
import { refresh, withCode } from "./refresh.js";
import { askKernel, cellRunner, withNextRun } from "./running.js";
import { BUTTONS } from "./turns.js";

/** @import { CellWidget, Kernel, Panel, Summary } from "./types.js" */

const UNFOLDED = 14; // lines of code that a folded cell shows

/** @type {WeakMap<CellWidget, { bar: HTMLElement, view: string, isCurrent(): boolean }>} */
const offered = new WeakMap();
/** @type {WeakSet<CellWidget>} */
const watched = new WeakSet();

/** @param {CellWidget} cell */
export function withdrawActions(cell) {
  offered.get(cell)?.bar.remove();
  offered.delete(cell);
  cell.node.classList.remove("squilla-long", "squilla-outdated");
}

/**
 * Folds a cell's long code, and returns the button that unfolds it. The fold goes with any change to the cell.
 * @param {CellWidget} cell
 */
function foldLongCode({ node, model: { sharedModel } }) {
  const lines = sharedModel.source.split("\n");
  const shown = lines.findIndex((line) => DIVIDER.test(line)) + 1 + UNFOLDED;
  if (shown <= UNFOLDED || lines.length < shown + 6) return "";
  if (node.dataset.squillaUnfolded === "true") return "";
  const button = document.createElement("button");
  const unfold = () => {
    node.classList.remove("squilla-long");
    button.remove();
  };
  node.style.setProperty("--squilla-lines", String(shown));
  node.classList.add("squilla-long");
  sharedModel.changed.connect((_, change) => change.sourceChange && unfold());
  button.textContent = `Show all ${lines.length} lines`;
  button.onclick = () => {
    node.dataset.squillaUnfolded = "true";
    unfold();
  };
  return button;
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
      withNextRun(summary.cell, "fresh");
      return cellRunner.run(panel, cell);
    }
    const buttons = bar.querySelectorAll("button");
    for (const button of buttons) button.disabled = true;
    status.textContent = "Waiting for the kernel…";
    const done = action === "refresh" && panel
      ? refresh(panel, summary.cell)
      : askKernel(kernel, summary.cell, "press", [summary.view, action]);
    status.replaceChildren(...withCode(await done.catch(String) ?? ""));
    for (const button of buttons) button.disabled = false;
  }

  const buttons = (summary.actions ?? []).map((action) => {
    const [textContent, title] = BUTTONS[action];
    const button = document.createElement("button");
    button.onclick = ({ detail }) => detail < 2 && act(action);
    button.dataset.action = action;
    return Object.assign(button, { textContent, title });
  });
  bar.className = "squilla-bar-of-buttons";
  bar.dataset.actions = summary.actions?.join(" ") ?? "";
  bar.dataset.lmSuppressShortcuts = "true";
  const mark = document.createElement("p");
  mark.append(...withCode(summary.outdated ?? ""));
  cell.node.classList.toggle("squilla-outdated", Boolean(summary.outdated));
  bar.replaceChildren(
    summary.outdated ? mark : "",
    ...buttons,
    summary.approved ? foldLongCode(cell) : "",
    status,
  );
  if (!bar.parentNode && buttons.length) cell.node.append(bar);
  offered.set(cell, { bar, view: summary.view, isCurrent });
  if (!watched.has(cell)) {
    watched.add(cell);
    cell.model.outputs?.changed.connect(() =>
      queueMicrotask(() => offered.get(cell)?.isCurrent() || withdrawActions(cell))
    );
  }
}
