// For tests: runs a notebook's cells on a real ipykernel, with the requests that the Jupyter extension sends.
// It draws no widgets, so questions are typed. `relay.py` talks to the kernel.

const { Buffer } = require("node:buffer");
const { spawn } = require("node:child_process");
const process = require("node:process");
const { createInterface } = require("node:readline");
const vscode = require("vscode");

const { NotebookCellOutput: Output, NotebookCellOutputItem: Item } = vscode;

function outputOf(kind, content) {
  if (kind === "stream") return new Output([Item[content.name](content.text)], { outputType: kind });
  if (kind === "error") {
    const error = { name: content.ename, message: content.evalue, stack: content.traceback.join("\n") };
    return new Output([Item.error(error)], { outputType: kind, originalError: content });
  }
  const items = Object.entries(content.data).map(([mime, value]) => {
    if (mime === "image/png") return new Item(Buffer.from(value, "base64"), mime);
    return typeof value === "string" ? Item.text(value, mime) : Item.json(value, mime);
  });
  const { metadata, transient, execution_count: executionCount } = content;
  return new Output(items, { outputType: kind, metadata, transient, executionCount });
}

class Kernel {
  #child = spawn(process.env.SQUILLA_TEST_PYTHON, [`${__dirname}/relay.py`], {
    cwd: vscode.workspace.workspaceFolders[0].uri.fsPath,
    stdio: ["pipe", "pipe", "inherit"],
  });
  #lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();

  dispose() {
    this.#child.stdin.end();
  }

  #send(message) {
    this.#child.stdin.write(`${JSON.stringify(message)}\n`);
  }

  /** Runs a cell, and returns whether it worked. */
  async run(execution) {
    const { document } = execution.cell;
    let outputs = [];
    let worked = true;
    execution.start(Date.now());
    await execution.clearOutput();
    this.#send({ code: document.getText(), cellId: document.uri.toString() });
    while (true) {
      const { kind, content } = JSON.parse((await this.#lines.next()).value);
      const id = content.transient?.display_id;
      if (content.execution_state === "idle") break;
      if (kind === "execute_input") execution.executionOrder = content.execution_count;
      else if (kind === "input_request") {
        this.#send(await vscode.window.showInputBox({ ...content, ignoreFocusOut: true }) ?? "");
      } else if (kind === "clear_output") outputs = [];
      else if (kind === "update_display_data") {
        const isUpdated = (old) => old.metadata.transient?.display_id === id;
        outputs = outputs.map((old) => isUpdated(old) ? outputOf("display_data", content) : old);
      } else if (["stream", "display_data", "execute_result", "error"].includes(kind)) {
        outputs.push(outputOf(kind, content));
        worked &&= kind !== "error";
      } else continue;
      await execution.replaceOutput(outputs);
    }
    execution.end(worked, Date.now());
    return worked;
  }
}

exports.activate = ({ subscriptions }) => {
  let kernel = new Kernel();
  const controller = vscode.notebooks.createNotebookController("test", "jupyter-notebook", "Test kernel", runAll);

  async function runAll(cells) {
    for (const cell of cells) {
      if (!cell.document.isClosed && !await kernel.run(controller.createNotebookCellExecution(cell))) break;
    }
  }

  function restart() {
    kernel.dispose();
    kernel = new Kernel();
  }

  controller.supportsExecutionOrder = true;
  subscriptions.push(controller, { dispose: () => kernel.dispose() });
  subscriptions.push(vscode.commands.registerCommand("test.restart", restart));
};
