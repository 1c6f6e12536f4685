// Runs our VS Code extension on a stand-in for the API that it uses. `vscode_window.py` drives it, a call to a line.

import process from "node:process";
import { createInterface } from "node:readline";
import { activate } from "../../squilla_nb/notebook/vscode/extension.js";
import { asSaved, asShown } from "../../squilla_nb/notebook/vscode/outputs.js";

const cells = [];
const notebook = {
  uri: { path: "/study/a.ipynb" },
  notebookType: "jupyter-notebook",
  isClosed: false,
  metadata: { nbformat: 4, nbformat_minor: 4 },
  getCells: () => [...cells],
};
const seen = { messages: [], listed: [], toRun: [] };
const on = {};
let handles = 0;

function newCell({ kind, value, languageId, metadata = {}, outputs = [], executionSummary }) {
  const uri = `vscode-notebook-cell:/study/a.ipynb#W${handles++}`;
  const document = { uri, languageId, text: value, getText: () => document.text, positionAt: (offset) => offset };
  return {
    kind,
    notebook,
    document,
    metadata,
    outputs,
    executionSummary,
    get index() {
      return cells.indexOf(this);
    },
  };
}

function splice(start, count, added) {
  cells.splice(start, count, ...added.map(newCell));
  on.change({ notebook, contentChanges: [{}] });
}

/** Returns a class whose constructor sets these fields. */
const record = (...names) =>
  class {
    constructor(...values) {
      names.forEach((name, index) => this[name] = values[index]);
    }
  };

class WorkspaceEdit {
  steps = [];
  set(_uri, edits) {
    this.steps.push(...edits);
  }
  replace(uri, { start, end }, text) {
    const { document } = cells.find((cell) => cell.document.uri === uri);
    this.steps.push(() => document.text = document.text.slice(0, start) + text + document.text.slice(end));
  }
}

const vscode = {
  WorkspaceEdit,
  Range: record("start", "end"),
  NotebookRange: record("start", "end"),
  NotebookCellData: record("kind", "value", "languageId"),
  NotebookCellOutput: record("items", "metadata"),
  NotebookCellOutputItem: record("data", "mime"),
  NotebookCellStatusBarItem: record("text"),
  EventEmitter: class {
    fire() {}
  },
  Disposable: { from: (...all) => () => all.forEach((one) => one?.dispose?.()) },
  NotebookEdit: {
    insertCells: (index, added) => () => splice(index, 0, added),
    replaceCells: ({ start, end }, added) => () => splice(start, end - start, added),
    updateCellMetadata: (index, metadata) => () => cells[index].metadata = metadata,
    updateNotebookMetadata: (metadata) => () => notebook.metadata = metadata,
  },
  workspace: {
    notebookDocuments: [notebook],
    onDidChangeNotebookDocument: (listener) => on.change = listener,
    onDidCloseNotebookDocument: (listener) => on.close = listener,
    async applyEdit({ steps }) {
      await new Promise((resolve) => setTimeout(resolve, 1)); // another process holds the notebook
      steps.forEach((step) => step());
      return true;
    },
  },
  notebooks: { registerNotebookCellStatusBarItemProvider: (_, provider) => on.bar = provider },
  commands: {
    registerCommand: (name, command) => on[name] = command,
    executeCommand(_, { ranges }) {
      seen.toRun.push(...ranges.map(({ start }) => start));
      return new Promise((resolve) => on.ran = resolve);
    },
  },
  window: {
    showInformationMessage: (text) => void seen.messages.push(text),
    showQuickPick: (items) => seen.listed = items,
  },
};

const bar = (index) => on.bar.provideCellStatusBarItems(cells[index]);

const calls = {
  insert: (index, value, id) => splice(index, 0, [{ kind: 2, value, languageId: "python", metadata: { id } }]),
  delete: (index) => splice(index, 1, []),
  type: (index, text) => cells[index].document.text = text,
  show: (index, outputs) => void (cells[index].outputs = outputs.map((output) => asShown(vscode, output))),
  cells: () =>
    cells.map(({ document, metadata, outputs }) => ({
      uri: document.uri,
      source: document.text,
      language: document.languageId,
      id: metadata.id ?? null,
      outputs: outputs.map(asSaved),
    })),
  format: () => notebook.metadata.nbformat_minor,
  bar: (index) => bar(index).map(({ text }) => text),
  press(index, label) {
    const { command } = bar(index).find(({ text }) => text === label);
    on[command.command](...command.arguments);
  },
  take: (what) => seen[what].splice(0),
  ran: () => on.ran(),
  close() {
    notebook.isClosed = true;
    vscode.workspace.notebookDocuments.pop();
    on.close(notebook);
  },
};

const stop = await activate(vscode);
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...values] = JSON.parse(line);
  console.log(JSON.stringify(calls[name](...values) ?? null));
}
stop();
process.exit();
