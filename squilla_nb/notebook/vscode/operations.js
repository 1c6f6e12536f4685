// What the kernel may ask of a notebook: the same as in JupyterLab.

import { describe } from "../frontend/static/reading.js";
import { cellsById } from "./ids.js";
import { asSaved, asShown } from "./outputs.js";

/** @import { Api, Cell, Json, Notebook } from "./types.js" */

const MARKUP = 1;
const CODE = 2;
const FORMAT_WITH_IDS = 5;
const LANGUAGES = { code: "python", markdown: "markdown", raw: "raw" };

/** @param {Cell} cell */
export function typeOf({ kind, document }) {
  if (kind === MARKUP) return "markdown";
  return document.languageId === "raw" ? "raw" : "code";
}

/** @param {Cell} cell */
const sourceOf = (cell) => cell.document.getText().replaceAll("\r\n", "\n");

/** @param {Notebook} notebook */
export const nameOf = (notebook) => notebook.uri.path.split("/").at(-1);

/**
 * @param {string} id
 * @param {Cell} cell
 * @param {boolean} whole
 */
function described(id, cell, whole) {
  return describe({
    id,
    cell_type: typeOf(cell),
    source: sourceOf(cell),
    execution_count: cell.executionSummary?.executionOrder ?? null,
    getMetadata: () => cell.metadata.metadata ?? {},
    getOutputs: () => cell.outputs.map(asSaved),
  }, whole);
}

/**
 * Returns a cell's metadata in VS Code with this mark of ours.
 * @param {Cell} cell
 * @param {Json} squilla
 */
const withMark = ({ metadata }, squilla) => ({
  ...metadata,
  metadata: { ...metadata.metadata, squilla },
});

/** Reads and changes one notebook. A method with a request is the operation of that name. */
export class Operations {
  #vscode;
  #notebook;
  /** @type {Set<string>} The URIs of the cells that it has deleted or replaced. */
  removed = new Set();

  /**
   * @param {Api} vscode
   * @param {Notebook} notebook
   */
  constructor(vscode, notebook) {
    this.#vscode = vscode;
    this.#notebook = notebook;
  }

  read() {
    const cells = [...cellsById(this.#notebook)];
    return {
      name: nameOf(this.#notebook),
      cells: cells.map(([id, cell]) => described(id, cell, false)),
    };
  }

  /** @param {Json} request */
  whole({ id }) {
    return described(id, this.#cell(id), true);
  }

  /** @param {Json} request */
  insert({ after, cell }) {
    const { NotebookCellData, NotebookEdit } = this.#vscode;
    const index = after ? this.#cell(after).index + 1 : 0;
    const type = /** @type {keyof LANGUAGES} */ (cell.cell_type);
    const kind = type === "markdown" ? MARKUP : CODE;
    const data = new NotebookCellData(kind, cell.source, LANGUAGES[type]);
    data.metadata = { id: cell.id, metadata: cell.metadata };
    return this.#apply([NotebookEdit.insertCells(index, [data])]);
  }

  /** @param {Json} request */
  async edit({ id, expected, source, mark }) {
    const cell = this.#cell(id, expected);
    await this.#apply([this.#metadata(cell, withMark(cell, mark))], cell, source);
    return { queued: false }; // VS Code reads a cell's source only when its turn comes
  }

  /** @param {Json} request */
  rewrite({ id, expected, source }) {
    return this.#apply([], this.#cell(id, expected), source);
  }

  /** @param {Json} request */
  delete({ id, expected }) {
    return this.#replace(this.#cell(id, expected), []);
  }

  /** @param {Json} request */
  mark({ id, mark }) {
    const cell = this.#cell(id);
    return this.#apply([this.#metadata(cell, withMark(cell, mark))]);
  }

  /**
   * Only a kernel's own extension may set outputs, so this replaces the cell by one that has them.
   * @param {Json} request
   */
  setOutputs({ id, outputs, count, withheld }) {
    const { NotebookCellData } = this.#vscode;
    const cell = this.#cell(id);
    const { document, metadata } = cell;
    const data = new NotebookCellData(CODE, document.getText(), document.languageId);
    const kept = withheld ? withMark(cell, { ...metadata.metadata?.squilla, withheld }) : metadata;
    data.metadata = { ...kept, id, execution_count: count };
    data.executionSummary = { executionOrder: count ?? undefined };
    data.outputs = outputs.map((/** @type {Json} */ output) => asShown(this.#vscode, output));
    return this.#replace(cell, [data]);
  }

  /** Puts into the notebook the ids that it lacks, so that records find their cells after it is opened again. */
  async saveIds() {
    const { metadata } = this.#notebook;
    const edits = [...cellsById(this.#notebook)]
      .filter(([id, cell]) => cell.metadata.id !== id)
      .map(([id, cell]) => this.#metadata(cell, { ...cell.metadata, id }));
    if (metadata.nbformat === 4 && metadata.nbformat_minor < FORMAT_WITH_IDS) {
      const newer = { ...metadata, nbformat_minor: FORMAT_WITH_IDS };
      edits.push(this.#vscode.NotebookEdit.updateNotebookMetadata(newer));
    }
    if (edits.length) await this.#apply(edits);
  }

  /**
   * Returns a cell, provided that it is there and has the source that the kernel expects.
   * @param {string} id
   * @param {string} [expected]
   */
  #cell(id, expected) {
    const cell = cellsById(this.#notebook).get(id);
    if (!cell) throw new Error("the user has deleted that cell");
    if (expected !== undefined && sourceOf(cell) !== expected) {
      throw new Error("the user has changed that cell");
    }
    return cell;
  }

  /**
   * Puts other cells in a cell's place.
   * @param {Cell} cell
   * @param {object[]} others
   */
  #replace(cell, others) {
    const { NotebookEdit, NotebookRange } = this.#vscode;
    const range = new NotebookRange(cell.index, cell.index + 1);
    this.removed.add(cell.document.uri.toString());
    return this.#apply([NotebookEdit.replaceCells(range, others)]);
  }

  /**
   * @param {Cell} cell
   * @param {Json} metadata
   */
  #metadata({ index }, metadata) {
    return this.#vscode.NotebookEdit.updateCellMetadata(index, metadata);
  }

  /**
   * Makes these edits, and gives a cell a new source. What its start has in common stays, and so does a cursor there.
   * @param {object[]} edits
   * @param {Cell} [cell]
   * @param {string} [source]
   */
  async #apply(edits, cell, source = "") {
    const { Range, WorkspaceEdit, workspace } = this.#vscode;
    const change = new WorkspaceEdit();
    if (cell) {
      const { document } = cell;
      const old = document.getText();
      let same = 0;
      while (same < old.length && old[same] === source[same]) same++;
      if (/[\ud800-\udbff]/.test(old[same - 1] ?? "")) same--;
      const rest = new Range(document.positionAt(same), document.positionAt(old.length));
      change.replace(document.uri, rest, source.slice(same));
    }
    if (edits.length) change.set(this.#notebook.uri, edits);
    if (!await workspace.applyEdit(change)) {
      throw new Error("the notebook is read-only, or has just changed");
    }
  }
}
