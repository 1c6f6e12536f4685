// Runs cells, and our own calls in the kernel, on behalf of a button.

/** @import { CellWidget, Json, Kernel, Panel, SharedCell } from "./types.js" */

/**
 * Runs a cell, and says whether that went well. It is set by the plug-in, which has JupyterLab's own.
 * @type {{ run(panel: Panel, cell: CellWidget): Promise<boolean> }}
 */
export const cellRunner = { run: () => Promise.resolve(false) };

/** @type {Map<string, "fresh" | "renew" | "redo">} By a cell's id, what a button wants of its next run. */
export const wishes = new Map();

/** @type {Set<SharedCell>} The cells that this page's user has had run, oldest first. */
export const started = new Set();

/** @param {SharedCell} cell */
export function noteStart(cell) {
  started.delete(cell);
  started.add(cell);
}

/**
 * @param {string} cell
 * @param {"fresh" | "renew" | "redo"} wish
 */
export const withNextRun = (cell, wish) => wishes.set(cell, wish);

/**
 * Calls a method of our magics, in its turn among the queued cells. Returns what it prints, or its error.
 * @param {Kernel} kernel
 * @param {string} cell
 * @param {string} method
 * @param {string[]} values
 */
export async function askKernel(kernel, cell, method, values) {
  const given = values.map((value) => JSON.stringify(value));
  const code = `get_ipython().magics_manager.registry["AgentMagics"].${method}(${given})`;
  const request = { code, store_history: false, stop_on_error: false };
  const future = kernel.requestExecute(request, true, { cellId: cell });
  let said = "";
  future.onIOPub = (/** @type {Json} */ { content }) => said += content.text ?? content.evalue ?? "";
  const { content } = await future.done;
  return content.status === "aborted" ? "It was not done, as a cell before it failed." : said.trim();
}
