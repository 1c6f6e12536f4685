// Keeps each turn's view in its cell through a reload, a dropped connection, a cleared output and a save.
// The kernel says which turns it shows (view/pages.py), and this compares that with what the cells hold.

import { offerActions, withdrawActions } from "./actions.js";
import { isOfThisPage, isRunByServer, randomId, send } from "./link.js";
import { Drawing, ENDED, freeze, Scene } from "./live.js";

/** @import { CellWidget, Json, Kernel, Panel, Summary } from "./types.js" */

const TARGET = "squilla_nb.views";
const SERVER_WRITES = 1500; // milliseconds for a server that runs cells to write their outputs, which we would double
const WIDGET = "application/vnd.jupyter.widget-view+json";

/**
 * Returns a running turn's output as it stands, with nothing in it that needs a kernel.
 * @param {Json} output
 * @param {string} html
 * @param {string} state What its heading says in place of "Running".
 */
function snapshot(output, html, state) {
  const template = document.createElement("template");
  template.innerHTML = html;
  freeze(template.content, state);
  return {
    output_type: "display_data",
    data: { "text/html": template.innerHTML, "text/plain": state },
    metadata: { ...output.metadata, squilla_snapshot: true },
  };
}

/**
 * Whether a cell holds the output that a turn ended with.
 * @param {CellWidget} cell
 * @param {Summary} summary
 */
function holdsEnding(cell, summary) {
  const hasFailed = Boolean(summary.ended?.error);
  return holdsAnswer(cell, summary) && (!hasFailed ||
    cell.model.sharedModel.getOutputs().some((output) => output.ename === summary.ended?.error));
}

/**
 * The same, leaving out the error that may have followed it.
 * @param {CellWidget} cell
 * @param {Summary} summary
 */
function holdsAnswer(cell, { ended }) {
  const text = ended?.text;
  if (text === undefined) return Boolean(ended);
  return cell.model.sharedModel.getOutputs().some(({ data, metadata }) =>
    (metadata?.squilla_record?.id ?? null) === ended?.record &&
    [data?.["text/plain"] ?? ""].flat().join("").startsWith(text)
  );
}

/**
 * Whether a cell holds what a turn showed while it ran.
 * @param {CellWidget} cell
 * @param {string} view
 * @param {(output: Json) => boolean} [test]
 */
function holdsLive(cell, view, test = () => true) {
  return cell.model.sharedModel.getOutputs().some((output) => output.metadata?.squilla_live === view && test(output));
}

/**
 * @param {CellWidget} cell
 * @param {Json[]} outputs
 */
function setOutputs({ model }, outputs) {
  const isTrusted = model.trusted ||
    outputs.every((output) => output.isNew || !output.data);
  model.sharedModel.setOutputs([]);
  model.trusted = isTrusted; // what this kernel has just made is trusted, but makes no saved output so
  model.sharedModel.setOutputs(outputs.map(({ isNew: _, ...rest }) => rest));
}

/** Follows the turns of one notebook's kernel. */
export class Views {
  /** @type {Map<string, { summary: Summary, scene: Scene, drawing?: Drawing }>} By their ids. */
  #running = new Map();
  /** @type {Set<string>} The views whose cells have been run again, so that their endings are not wanted. */
  #replaced = new Set();
  /** @type {Set<string>} The runs of cells whose older source and outputs have been cleared away. */
  #restored = new Set();
  /** @type {Map<string, { cell: string, count?: number }>} This page's requests to run cells, by their ids, in order. */
  #requests = new Map();
  #comm = "";
  #order = "";

  /**
   * @param {() => Panel | undefined} openView
   * @param {Kernel} kernel
   */
  constructor(openView, kernel) {
    this.openView = openView;
    this.kernel = kernel;
    kernel.iopubMessage.connect((_, message) => this.#hear(message));
    kernel.anyMessage.connect((_, { direction, msg }) => {
      if (direction === "send" && msg.header.msg_type === "execute_request") {
        const cell = msg.metadata?.cellId;
        if (!cell || !msg.content.store_history) return;
        this.#requests.set(msg.header.msg_id, { cell });
        this.#onRun(cell);
      }
    });
    kernel.statusChanged.connect((_, status) => {
      if (/restarting|dead/.test(status)) this.end();
    });
    kernel.disposed.connect(() => this.end()); // as when its notebook is closed
    kernel.connectionStatusChanged.connect(() => this.#greet());
    openView()?.context.ready.then(() => this.#greet());
    openView()?.model.cells.changed.connect(() => queueMicrotask(() => this.#sayOrder()));
  }

  /**
   * Returns an output as it is to be saved. A widget can't be, so it becomes the state so far.
   * @param {Json} output
   */
  toSave(output, state = "Saved while running") {
    const { data, metadata } = output;
    if (!metadata?.squilla_live || metadata.squilla_snapshot) return output;
    const html = WIDGET in data
      ? this.#running.get(metadata.squilla_live)?.scene.html()
      : [data["text/html"] ?? ""].flat().join("");
    return snapshot(output, html || `<b class="squilla-state"></b>`, state);
  }

  /**
   * Returns a cell's outputs as they are to be saved, with the views that this page draws outside them.
   * @param {string} id
   * @param {Json[]} outputs
   * @param {string} [state]
   */
  outputsToSave(id, outputs, state) {
    const outside = [...this.#running].filter(([, { summary, drawing }]) => drawing && summary.cell === id).map((
      [view],
    ) => ({
      data: { [WIDGET]: {} },
      metadata: { squilla_live: view },
    }));
    return [...outputs, ...outside].map((output) => this.toSave(output, state));
  }

  /** Leaves each running turn as it stood, as its kernel is gone. */
  end() {
    for (const { summary } of this.#running.values()) {
      const cell = this.#cell(summary);
      if (!cell) continue;
      const outputs = cell.model.sharedModel.getOutputs();
      setOutputs(cell, this.outputsToSave(summary.cell, outputs, ENDED));
    }
    for (const view of this.#running.keys()) this.#drop(view);
    for (const cell of this.openView()?.content.widgets ?? []) {
      withdrawActions(cell);
    }
    this.#restored.clear();
    this.#requests.clear();
    this.#comm = this.#order = "";
  }

  /**
   * Scrolls to the end of a running turn's cell, where its question is. Returns whether that cell is in this notebook.
   * @param {string} view
   */
  reveal(view) {
    const summary = this.#running.get(view)?.summary;
    const cell = summary && this.#cell(summary);
    if (!cell) return false;
    cell.outputHidden = false;
    this.openView()?.content.scrollToCell(cell, "end");
    return true;
  }

  /** Asks the kernel for its turns, if it has any. A busy kernel answers late, but tells of running turns unasked. */
  async #greet() {
    if (this.kernel.connectionStatus !== "connected") return;
    const reply = await this.kernel.requestCommInfo({ target_name: TARGET })
      .catch(() => undefined);
    for (const [id, comm] of Object.entries(reply?.content.comms ?? {})) {
      if (comm.target_name !== TARGET) continue;
      this.#comm = id;
      this.#say("hello");
      this.#sayOrder();
    }
  }

  /** Tells the kernel which code cells there are, if that has changed, so that it can say what is out of date. */
  #sayOrder() {
    const panel = this.openView();
    if (!panel?.context.isReady || !this.#comm) return;
    const cells = panel.model.sharedModel.cells
      .filter((cell) => cell.cell_type === "code").map((cell) => cell.id);
    if (this.#order === String(cells)) return;
    this.#order = String(cells);
    const notebook = panel.context.path.split("/").at(-1);
    const content = { kind: "order", notebook, cells, id: randomId() };
    send(this.kernel, this.#comm, { content });
  }

  /**
   * @param {string} kind
   * @param {string} [view]
   */
  #say(kind, view) {
    send(this.kernel, this.#comm, { content: { kind, view, id: randomId() } });
  }

  /** @param {Summary} summary */
  #cell({ cell }) {
    return this.openView()?.content.widgets.find(({ model }) =>
      model.sharedModel.id === cell && model.sharedModel.cell_type === "code"
    );
  }

  /** @param {string} id */
  #onRun(id) {
    for (const [view, { summary }] of this.#running) {
      if (summary.cell === id) this.#replaced.add(view);
    }
  }

  /**
   * Whether a turn's cell has been run again, which may have been before the turn began.
   * @param {Summary} summary
   */
  #isReplaced({ view, cell, count }) {
    const runs = [...this.#requests.values()].filter((r) => r.cell === cell);
    return this.#replaced.has(view) ||
      runs.slice(0, -1).some((run) => run.count === count);
  }

  /** @param {string} view */
  #drop(view) {
    this.#running.get(view)?.drawing?.remove();
    this.#running.get(view)?.scene.close();
    this.#running.delete(view);
  }

  /** @param {Json} message */
  #hear({ header, parent_header, content }) {
    const { comm_id, data } = content;
    if (header.msg_type === "execute_input") {
      const request = this.#requests.get(parent_header.msg_id);
      if (request) request.count = content.execution_count;
    }
    if (header.msg_type !== "comm_msg" || !this.openView()?.context.isReady) {
      return;
    }
    const running = this.#running.get(data?.content?.view);
    if (running?.summary.widget === comm_id) {
      running?.scene.receive(data.content);
    }
    if (!data?.squilla_views) return;
    this.#comm = comm_id;
    const { views = [], described, gone } = data.squilla_views;
    for (const summary of views) {
      if (summary.ended && isRunByServer(summary.link)) {
        setTimeout(() => this.#compare(summary), SERVER_WRITES);
      } else this.#compare(summary);
    }
    if (described) this.#restore(described);
    if (gone) this.#drop(gone);
  }

  /**
   * Asks for a view that belongs here and is missing.
   * @param {Summary} summary
   */
  #compare(summary) {
    const { view, ended, arrived } = summary, cell = this.#cell(summary);
    const isHere = isOfThisPage(summary.link);
    const name = this.openView()?.context.path.split("/").at(-1);
    if (!cell && (isHere || summary.notebook !== name)) { // deleted by the user, or another notebook's
      if (ended) this.#drop(view);
      if (ended && isHere && !arrived) this.#say("arrived", view);
      return;
    }
    if (!ended) {
      const { drawing } = this.#follow(summary);
      const isShown = drawing ? cell?.node.contains(drawing.root) : isHere &&
        cell && holdsLive(cell, view, (o) => !o.metadata.squilla_snapshot);
      if (!isShown) this.#say("describe", view);
    } else if (
      this.#isReplaced(summary) || (cell && holdsEnding(cell, summary))
    ) {
      this.#drop(view);
      if (cell && !this.#isReplaced(summary)) this.#offer(cell, summary);
      if (!arrived) this.#say("arrived", view);
    } else if (
      !arrived || this.#running.has(view) || (cell && holdsLive(cell, view))
    ) {
      this.#say("describe", view);
    }
  }

  /**
   * @param {CellWidget} cell
   * @param {Summary} summary
   */
  #offer(cell, summary) {
    const isCurrent = () => holdsAnswer(cell, summary);
    offerActions(this.openView, this.kernel, cell, summary, isCurrent);
  }

  /** @param {Summary} summary */
  #follow(summary) {
    const { kernel } = this;
    const running = this.#running.get(summary.view) ?? {
      summary,
      scene: new Scene({
        name: "link",
        send: (content) => send(kernel, summary.widget, { method: "custom", content }),
        typeset: (element) => this.openView()?.content.rendermime.latexTypesetter?.typeset(element),
        type: (value) => kernel.sendInputReply({ status: "ok", value }, {}),
        dropInputBox: () => kernel.removeInputGuard(),
      }),
    };
    this.#running.set(summary.view, running);
    return running;
  }

  /**
   * Puts a turn's view, or what it ended with, into its cell. A cell that was never saved comes back too.
   * @param {Summary & { source: string, above: string[], outputs: Json[] }} described
   */
  #restore({ source, above, outputs, ...summary }) {
    const panel = this.openView(), { view, link, count } = summary;
    if (!panel || panel.model.readOnly) return;
    const notebook = panel.model.sharedModel, isHere = isOfThisPage(link);
    const name = panel.context.path.split("/").at(-1);
    if (!this.#cell(summary) && !isHere && summary.notebook === name) {
      const ids = notebook.cells.map((cell) => cell.id);
      const anchor = above.findLast((id) => ids.includes(id));
      const index = anchor ? ids.indexOf(anchor) + 1 : ids.length;
      notebook.insertCell(index, { id: summary.cell, cell_type: "code" });
    }
    const cell = this.#cell(summary);
    if (!cell || (summary.ended && holdsEnding(cell, summary))) return;
    const { sharedModel } = cell.model, run = `${summary.cell} ${count}`;
    const isFromBefore = !isHere && !this.#restored.has(run) &&
      !holdsLive(cell, view); // the notebook was last saved before this run of the cell
    this.#restored.add(run);
    if (isFromBefore && sharedModel.source !== source) {
      sharedModel.setSource(source);
    }
    const held = isFromBefore ? [] : sharedModel.getOutputs();
    const isOurs = (/** @type {Json} */ output) =>
      output.metadata?.squilla_live === view ||
      outputs.some((ours) => isSameOutput(ours, output));
    const others = held.filter((output) => !isOurs(output));
    if (summary.ended) {
      const at = held.findIndex((o) => isOurs(o) || o.output_type === "error");
      const made = outputs.map((output) => ({ ...output, isNew: true }));
      setOutputs(
        cell,
        others.toSpliced(at < 0 ? others.length : at, 0, ...made),
      );
      sharedModel.execution_count = count;
      return this.#compare(summary);
    }
    const running = this.#follow(summary);
    if (running.drawing && cell.node.contains(running.drawing.root)) return;
    if (others.length < sharedModel.getOutputs().length) {
      setOutputs(cell, others);
    }
    running.drawing?.remove();
    running.drawing = new Drawing(running.scene, cell.node, "squilla-in-cell");
    running.scene.askForAll();
  }
}

/**
 * @param {Json} output
 * @param {Json} other
 */
function isSameOutput(output, other) {
  if (output.output_type === "error") return output.ename === other.ename;
  return Object.entries(output.data).every(([kind, value]) =>
    JSON.stringify(value) === JSON.stringify(other.data?.[kind])
  );
}
