// One kernel's link to one notebook. `document/vscode.py` is the other end.

import { cellsById } from "./ids.js";
import { nameOf, Operations, typeOf } from "./operations.js";

/** @import { Summary } from "../frontend/static/types.js" */
/** @import { Api, Cell, Json, Notebook, Peer } from "./types.js" */

const VERSION = 1;
const ON_NOTEBOOK = ["read", "whole", "insert", "edit", "rewrite", "delete", "mark", "setOutputs"];

/**
 * What the links of one window share.
 * @typedef {object} Window
 * @property {Api} vscode
 * @property {Map<Notebook, Link>} links
 * @property {WeakMap<Cell, string>} wishes What a button wants of a cell's next run.
 * @property {() => void} redraw Has the buttons drawn again.
 * @property {(notebook: Notebook, plan: Json) => unknown} suggestRefresh
 */

export class Link {
  #window;
  #peer;
  /** @type {Notebook | undefined} It is known once a cell is claimed. */
  #notebook;
  /** @type {Operations | undefined} */
  #operations;
  #queue = Promise.resolve(); // requests are carried out in the order in which they came
  /** @type {string[]} The cells' ids at the last claim. */
  #claimed = [];
  #presses = 0;
  /** @type {Map<number, (outcome: Json) => void>} */
  #waiting = new Map();
  /** @type {Map<string, Summary>} What the kernel says of its turns, by view. */
  views = new Map();

  /**
   * @param {Window} window
   * @param {Peer} peer
   */
  constructor(window, peer) {
    this.#window = window;
    this.#peer = peer;
  }

  /** @param {Json} request */
  onMessage(request) {
    const { number } = request;
    this.#queue = this.#queue.then(async () => {
      if (this.#peer.isClosed) return;
      try {
        this.#peer.send({ number, result: await this.#result(request) });
      } catch (error) {
        const reason = error instanceof Error ? error.message : String(error);
        this.#peer.send({ number, error: reason });
      }
    });
  }

  onClose() {
    const { links, redraw } = this.#window;
    if (this.#notebook && links.get(this.#notebook) === this) {
      links.delete(this.#notebook);
    }
    const said = "The kernel has ended or restarted.";
    for (const resolve of this.#waiting.values()) resolve({ said });
    redraw();
  }

  close() {
    this.#peer.close();
  }

  /**
   * Tells the kernel of a button, and returns its outcome. That comes once no cell runs.
   * @param {Json} event
   * @returns {Promise<Json>}
   */
  press(event) {
    const press = ++this.#presses;
    this.#peer.send({ ...event, press });
    return new Promise((resolve) => this.#waiting.set(press, resolve));
  }

  /** Tells the kernel which code cells there are, so that it can say what is out of date. */
  sayOrder() {
    if (!this.#notebook) return;
    const cells = [...cellsById(this.#notebook)]
      .filter(([, cell]) => typeOf(cell) === "code").map(([id]) => id);
    this.#peer.send({ kind: "order", notebook: nameOf(this.#notebook), cells });
  }

  /** @param {Json} request */
  #result(request) {
    const { operation } = request;
    if (operation === "has") return Boolean(this.#cellAt(request.uri));
    if (operation === "claim") return this.#claim(request.uri);
    const notebook = this.#notebook;
    if (!notebook || notebook.isClosed) throw new Error("the notebook is closed");
    if (ON_NOTEBOOK.includes(operation)) {
      return /** @type {Json} */ (this.#operations)[operation](request);
    }
    if (operation === "views") {
      for (const summary of request.views ?? []) {
        this.views.set(summary.view, summary);
      }
      this.views.delete(request.gone);
      this.#window.redraw();
    } else if (operation === "done") {
      this.#waiting.get(request.press)?.(request);
      this.#waiting.delete(request.press);
    } else if (operation === "offerRefresh") {
      this.#window.suggestRefresh(notebook, request.plan);
    } else {
      throw new Error('the extension is too old, and "squilla install-vscode" renews it');
    }
  }

  /**
   * Returns the cell that has this URI. A notebook's cells are out of reach of a link that has another's.
   * @param {string} uri
   */
  #cellAt(uri) {
    /** @type {Notebook[]} */
    const open = this.#window.vscode.workspace.notebookDocuments;
    return (this.#notebook ? [this.#notebook] : open)
      .filter(({ notebookType }) => notebookType === "jupyter-notebook")
      .flatMap((notebook) => notebook.getCells())
      .find((cell) => cell.document.uri.toString() === uri);
  }

  /**
   * Returns what JupyterLab would have sent with the request to run a cell.
   * @param {string} uri
   */
  async #claim(uri) {
    const { vscode, links, wishes } = this.#window;
    const cell = this.#cellAt(uri);
    if (!cell && this.#operations?.removed.has(uri)) return { skip: true }; // Run All had queued it
    if (!cell) throw new Error("the user has deleted that cell");
    const { notebook } = cell;
    if (!this.#operations) {
      this.#notebook = notebook;
      this.#operations = new Operations(vscode, notebook);
      links.get(notebook)?.close(); // its kernel no longer runs this notebook
      links.set(notebook, this);
      this.#peer.send({ kind: "hello" });
    }
    await this.#operations.saveIds().catch(console.warn); // a read-only notebook can still be read
    const cells = cellsById(notebook);
    const deletedCells = this.#claimed.filter((id) => !cells.has(id));
    this.#claimed = [...cells.keys()];
    const wish = wishes.get(cell);
    wishes.delete(cell);
    const id = this.#claimed[cell.index];
    return {
      deletedCells,
      squilla_link: { version: VERSION, cell: id, ...(wish && { [wish]: true }) },
    };
  }
}
