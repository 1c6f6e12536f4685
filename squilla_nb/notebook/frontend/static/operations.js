// What the kernel may ask of a notebook. A change goes through the shared model, so JupyterLab's undo takes it back.

import { describe } from "./reading.js";
import { offerRefresh } from "./refresh.js";

/** @import { Json, Panel } from "./types.js" */

/**
 * Returns a cell's index, provided that it is there and has the source that the kernel expects.
 * @param {Panel} panel
 * @param {string} id
 * @param {string} [expected]
 */
function indexOf(panel, id, expected) {
  const { cells } = panel.model.sharedModel;
  const index = cells.findIndex((cell) => cell.id === id);
  if (index < 0) throw new Error("the user has deleted that cell");
  if (expected !== undefined && cells[index].source !== expected) {
    throw new Error("the user has changed that cell");
  }
  return index;
}

/**
 * Makes a change as one step of undo, and leaves the user in the cell and mode that they were in.
 * @param {Panel} panel
 * @param {(notebook: Panel["model"]["sharedModel"]) => void} change
 */
function changing(panel, change) {
  if (panel.model.readOnly) throw new Error("the notebook is read-only");
  const notebook = panel.model.sharedModel;
  notebook.undoManager?.stopCapturing();
  change(notebook);
  notebook.undoManager?.stopCapturing();
}

/** @type {Record<string, (panel: Panel, request: Json) => unknown>} */
export const operations = {
  read: (panel) => ({
    name: panel.context.path.split("/").at(-1),
    cells: panel.model.sharedModel.cells.map((cell) => describe(cell, false)),
  }),

  whole: (panel, { id }) => describe(panel.model.sharedModel.cells[indexOf(panel, id)], true),

  insert(panel, { after, cell }) {
    const index = after ? indexOf(panel, after) + 1 : 0;
    changing(panel, (notebook) => notebook.insertCell(index, cell));
  },

  edit(panel, { id, expected, source, mark }) {
    const cell = panel.model.sharedModel.cells[indexOf(panel, id, expected)];
    changing(panel, () => {
      cell.undoManager?.stopCapturing();
      cell.setSource(source);
      cell.undoManager?.stopCapturing();
      cell.setMetadata("squilla", mark);
    });
    return { queued: cell.executionState === "running" };
  },

  // It is no edit of the user's: it stays off their undo stack, and leaves the cell clean and the cursor in place.
  rewrite(panel, { id, expected, source }) {
    if (panel.model.readOnly) throw new Error("the notebook is read-only");
    const { model } = panel.content.widgets[indexOf(panel, id, expected)];
    const wasDirty = model.isDirty &&
      model.sharedModel.executionState !== "running";
    let same = 0;
    while (same < expected.length && expected[same] === source[same]) same++;
    if (/[\ud800-\udbff]/.test(expected[same - 1] ?? "")) same--;
    model.sharedModel.transact(
      () =>
        model.sharedModel.updateSource(
          same,
          expected.length,
          source.slice(same),
        ),
      false,
      "squilla",
    );
    model.isDirty = wasDirty;
  },

  offerRefresh: (panel, { plan }) => offerRefresh(panel, plan),

  delete(panel, { id, expected }) {
    const index = indexOf(panel, id, expected);
    changing(panel, (notebook) => notebook.deleteCell(index));
  },

  mark(panel, { id, mark }) {
    const cell = panel.model.sharedModel.cells[indexOf(panel, id)];
    cell.setMetadata("squilla", mark);
  },

  setOutputs(panel, { id, outputs, count, withheld }) {
    const { model } = panel.content.widgets[indexOf(panel, id)];
    model.sharedModel.setOutputs([]);
    model.trusted = true; // as for any output that this kernel has just made
    model.sharedModel.setOutputs(outputs);
    model.sharedModel.execution_count = count;
    model.isDirty = false; // its outputs are those of its source
    if (withheld) {
      model.sharedModel.setMetadata("squilla", {
        ...model.sharedModel.getMetadata("squilla"),
        withheld,
      });
    }
  },
};
