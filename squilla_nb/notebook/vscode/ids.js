// Gives each cell an id of its own. An old notebook's cells have none, and a pasted cell may have another's.

import { randomUUID } from "node:crypto";

/** @import { Cell, Notebook } from "./types.js" */

/** @type {WeakMap<Cell, string>} */
const given = new WeakMap();

/**
 * Returns a notebook's cells by id, in order. Of two with one id, the one that had it first keeps it.
 * @param {Notebook} notebook
 */
export function cellsById(notebook) {
  const cells = notebook.getCells();
  const settled = cells.filter((cell) => given.has(cell) && given.get(cell) === cell.metadata.id);
  /** @type {Map<string, Cell>} */
  const holders = new Map();
  for (const cell of new Set([...settled, ...cells])) {
    const id = [cell.metadata.id, given.get(cell)]
      .find((one) => one && !holders.has(one)) ?? randomUUID();
    holders.set(id, cell);
    given.set(cell, id);
  }
  return new Map(cells.map((cell) => [String(given.get(cell)), cell]));
}

/**
 * Returns the id that a cell has been given, if any.
 * @param {Cell} cell
 */
export const idOf = (cell) => given.get(cell) ?? cell.metadata.id;
