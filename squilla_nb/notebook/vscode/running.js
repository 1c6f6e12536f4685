// Runs cells on behalf of a button, and says how a button went.

/** @import { Window } from "./link.js" */
/** @import { Api, Cell } from "./types.js" */

/**
 * Runs cells of one notebook, each with a wish that the kernel hears when it claims the cell.
 * @param {Window} window
 * @param {Cell[]} cells
 * @param {"fresh" | "renew" | "redo"} wish
 */
export async function runCells({ vscode, wishes }, cells, wish) {
  if (!cells.length) return;
  for (const cell of cells) wishes.set(cell, wish);
  try {
    await vscode.commands.executeCommand("notebook.cell.execute", {
      ranges: cells.map(({ index }) => ({ start: index, end: index + 1 })),
      document: cells[0].notebook.uri,
    });
  } finally {
    for (const cell of cells) wishes.delete(cell); // those after a failure have not run
  }
}

/**
 * Returns the kernel's words as plain text. VS Code would make a link, which can run a command, of `[a](b)`.
 * @param {string} text
 */
export const plain = (text) => text.replaceAll("`", "").replaceAll("](", "] (");

/**
 * Shows a message, and returns the button that the user chooses.
 * @param {Api} vscode
 * @param {string} text
 * @param {string[]} buttons
 * @returns {Promise<string | undefined>}
 */
export const tell = (vscode, text, ...buttons) => vscode.window.showInformationMessage(plain(text), ...buttons);
