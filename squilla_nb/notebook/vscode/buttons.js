// The buttons of a finished turn, in its cell's status bar. No saved file has them.

import { BUTTONS, isUndone } from "../frontend/static/turns.js";
import { idOf } from "./ids.js";
import { asSaved } from "./outputs.js";
import { NO_KERNEL, offerRefresh } from "./refresh.js";
import { plain, runCells, tell } from "./running.js";

/** @import { Summary } from "../frontend/static/types.js" */
/** @import { Window } from "./link.js" */
/** @import { Cell, Json, Notebook } from "./types.js" */

export const PRESS = "squilla.press";
const LEFT = 1;

/**
 * Whether a cell still shows the answer of a turn.
 * @param {Cell} cell
 * @param {Summary} summary
 */
function holdsAnswer(cell, { ended }) {
  return cell.outputs.map(asSaved).some(({ data, metadata }) =>
    (metadata?.squilla_record?.id ?? null) === ended?.record &&
    data?.["text/plain"]?.startsWith(ended?.text)
  );
}

export class Buttons {
  #window;
  /** @type {WeakSet<Cell>} Those whose button waits for the kernel. */
  #busy = new WeakSet();

  /** @param {Window} window */
  constructor(window) {
    this.#window = window;
  }

  /**
   * Returns what a cell's status bar shows of ours.
   * @param {Cell} cell
   */
  itemsFor(cell) {
    if (this.#busy.has(cell)) {
      return [this.#item("$(loading~spin) Waiting for the kernel…")];
    }
    if (isUndone(cell.document.getText())) return [this.#button(cell, "redo")];
    const views = this.#window.links.get(cell.notebook)?.views.values() ?? [];
    const summary = [...views].findLast((one) => one.cell === idOf(cell) && holdsAnswer(cell, one));
    if (!summary) return [];
    const mark = plain(summary.outdated ?? "");
    const items = [
      ...(mark ? [this.#item(`$(warning) ${mark}`, mark)] : []),
      ...(summary.actions ?? []).map((action) => this.#button(cell, action, summary.view)),
    ];
    return items.map((item, index) => Object.assign(item, { priority: -index }));
  }

  /**
   * @param {Cell} cell
   * @param {string} button
   * @param {string} [view]
   */
  async press(cell, button, view) {
    if (button === "again") return runCells(this.#window, [cell], "fresh");
    if (button === "redo") return runCells(this.#window, [cell], "redo");
    if (this.#busy.has(cell)) return;
    this.#busy.add(cell);
    this.#window.redraw();
    const event = button === "refresh" ? { kind: "plan_refresh", cell: idOf(cell) } : { kind: "press", view, button };
    const outcome = await this.#ask(cell.notebook, event);
    this.#busy.delete(cell);
    this.#window.redraw();
    await this.#show(cell.notebook, outcome);
  }

  /**
   * Asks the kernel what is out of date in the whole notebook, and offers to run it.
   * @param {Notebook} notebook
   */
  async refresh(notebook) {
    const outcome = await this.#ask(notebook, { kind: "plan_refresh" });
    await this.#show(notebook, outcome);
  }

  /**
   * @param {Notebook} notebook
   * @param {Json} event
   */
  #ask(notebook, event) {
    const link = this.#window.links.get(notebook);
    return link ? link.press(event) : { said: NO_KERNEL };
  }

  /**
   * @param {Notebook} notebook
   * @param {Json} outcome
   */
  async #show(notebook, { said, plan }) {
    if (plan) await offerRefresh(this.#window, notebook, plan);
    if (said) tell(this.#window.vscode, said);
  }

  /**
   * @param {string} text
   * @param {string} [tooltip]
   */
  #item(text, tooltip) {
    const item = new this.#window.vscode.NotebookCellStatusBarItem(text, LEFT);
    return Object.assign(item, { tooltip });
  }

  /**
   * @param {Cell} cell
   * @param {string} button
   * @param {string} [view]
   */
  #button(cell, button, view) {
    const [title, hint] = BUTTONS[button];
    const command = { command: PRESS, title, arguments: [{ cell, button, view }] };
    return Object.assign(this.#item(title, hint), { command });
  }
}
