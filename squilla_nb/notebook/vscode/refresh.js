// Refresh: lists the cells that would bring the notebook up to date, and runs those that the user leaves ticked.

import { cellsById } from "./ids.js";
import { plain, runCells, tell } from "./running.js";

/** @import { RefreshRow } from "../frontend/static/types.js" */
/** @import { Window } from "./link.js" */
/** @import { Json, Notebook } from "./types.js" */

export const NO_KERNEL = "No agent cell has run in this kernel yet. Use Run All, which says which answers are stale.";

/** @param {number} seconds */
const duration = (seconds) => seconds < 60 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;

/** @param {RefreshRow} row */
const asItem = ({ id, number, title, why, seconds, writes }) => ({
  id,
  label: `Cell ${number}`,
  description: title,
  detail: [
    duration(seconds),
    plain(why),
    ...(writes ? [`writes ${writes}`] : []),
  ].join(" · "),
  picked: true,
});

/**
 * Shows a plan. Nothing runs until the user confirms it.
 * @param {Window} window
 * @param {Notebook} notebook
 * @param {Json} plan
 */
export async function offerRefresh(window, notebook, { cells, refusal }) {
  const { vscode } = window;
  if (!cells.length) return tell(vscode, refusal || "Nothing is out of date.");
  /** @type {{ id: string }[] | undefined} */
  const ticked = await vscode.window.showQuickPick(cells.map(asItem), {
    title: "Refresh: these cells will run, in this order",
    placeHolder: "A stale answer is written again from the same code",
    canPickMany: true,
    ignoreFocusOut: true,
  });
  const chosen = [...cellsById(notebook)]
    .filter(([id]) => ticked?.some((item) => item.id === id))
    .map(([, cell]) => cell);
  await runCells(window, chosen, "renew");
}

/**
 * Offers a plan that the user has not asked for. Its list would take the keyboard, so a message comes first.
 * @param {Window} window
 * @param {Notebook} notebook
 * @param {Json} plan
 */
export async function suggestRefresh(window, notebook, plan) {
  const text = "Running some cells again would rebuild what can't be restored.";
  if (await tell(window.vscode, text, "Refresh…")) {
    await offerRefresh(window, notebook, plan);
  }
}
