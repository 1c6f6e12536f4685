// What the extensions for JupyterLab and VS Code both know of a turn's cell.

const UNDONE = /^\s*(#.*\n\s*)*%%agent\b[^]*\n# ---- agent undone /;

/** @type {Record<string, [label: string, hint: string]>} */
export const BUTTONS = {
  refresh: ["Refresh", "List the cells that would bring this up to date"],
  write: ["Put code in cell", "Write this turn's code below its prompt"],
  undo: ["Undo", "Take back what this turn changed"],
  keep: ["Keep as cells", "Make plain cells of this turn's code"],
  again: ["Ask again", "Run this cell, and ask the model afresh"],
  redo: ["Redo", "Bring this turn's code back, and run it"],
};

/** @param {string} source */
export const isUndone = (source) => source.includes("agent undone") && UNDONE.test(source);
