// Our extension for VS Code. It runs beside the kernel, uses only stable APIs, and starts no program.

import { Buttons, PRESS } from "./buttons.js";
import { Link } from "./link.js";
import { listen } from "./listening.js";
import { suggestRefresh } from "./refresh.js";

/** @import { Window } from "./link.js" */
/** @import { Api, Cell, Json, Notebook } from "./types.js" */

const SETTLES_IN = 200; // milliseconds, so that a cell that is replaced is not taken for deleted

/**
 * Starts the extension, and returns what stops it.
 * @param {Api} vscode
 */
export async function activate(vscode) {
  const { commands, notebooks, workspace } = vscode;
  const changed = new vscode.EventEmitter();
  /** @type {Window} */
  const window = {
    vscode,
    links: new Map(),
    wishes: new WeakMap(),
    redraw: () => changed.fire(),
    suggestRefresh: (notebook, plan) => suggestRefresh(window, notebook, plan),
  };
  const buttons = new Buttons(window);
  const stopListening = await listen((peer) => new Link(window, peer));

  /** @param {{ notebook: Notebook, contentChanges: unknown[] }} event */
  function onChange({ notebook, contentChanges }) {
    if (!contentChanges.length) return;
    setTimeout(() => window.links.get(notebook)?.sayOrder(), SETTLES_IN);
  }

  function refresh() {
    const notebook = vscode.window.activeNotebookEditor?.notebook;
    return notebook && buttons.refresh(notebook);
  }

  return vscode.Disposable.from(
    { dispose: stopListening },
    workspace.onDidChangeNotebookDocument(onChange),
    workspace.onDidCloseNotebookDocument((/** @type {Notebook} */ notebook) => window.links.get(notebook)?.close()),
    notebooks.registerNotebookCellStatusBarItemProvider("jupyter-notebook", {
      onDidChangeCellStatusBarItems: changed.event,
      provideCellStatusBarItems: (/** @type {Cell} */ cell) => buttons.itemsFor(cell),
    }),
    commands.registerCommand(
      PRESS,
      (/** @type {Json} */ { cell, button, view }) => buttons.press(cell, button, view),
    ),
    commands.registerCommand("squilla.refresh", refresh),
  );
}
