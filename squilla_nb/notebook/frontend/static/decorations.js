// What we draw in a notebook: a mark on the cells that the agent wrote, a button under a cell that has failed or is undone,
// and one in place of the outputs that a turn's later ones have replaced.

import { FOLLOW_UP } from "./handover.js";
import { hasLoadedUs, LOADS_US } from "./link.js";
import { cellRunner, withNextRun } from "./running.js";
import { BUTTONS, isUndone } from "./turns.js";

/** @import { CellWidget, Panel } from "./types.js" */

const OUR_CELL = /^\s*%%?(agent|squilla)\b/m;
const SETTINGS = [
  /^%squilla +model +(?!.*--(save|forget|check))\S.*/gm,
  /^%squilla +privacy +\S.*/gm,
];
const PROMPT = "Fix the cell above.";

/** @type {WeakSet<CellWidget>} */
const watched = new WeakSet();

/**
 * Returns a cell that asks the agent, and that runs both now and under Run All.
 * A kernel that lacks our magics has not run the lines that say where the notebook's data may go, so those come too.
 * @param {Panel} panel
 * @param {number} index Where the cell will stand.
 * @param {string} prompt
 */
function agentCell(panel, index, prompt) {
  const above = panel.model.sharedModel.cells.slice(0, index)
    .filter((cell) => cell.cell_type === "code")
    .map((cell) => cell.source).join("\n");
  const kernel = panel.sessionContext.session?.kernel;
  if (kernel && hasLoadedUs(kernel) && LOADS_US.test(above)) {
    return `%%agent\n${prompt}`;
  }
  const settings = SETTINGS.flatMap((line) => above.match(line)?.at(-1) ?? []);
  return ["%load_ext squilla_nb", ...settings, `%agent ${prompt}`].join("\n");
}

/**
 * Puts an agent cell below a cell, ready to run.
 * @param {Panel} panel
 * @param {CellWidget} cell
 * @param {(index: number) => string} write Returns its source, given where it will stand.
 */
async function askBelow(panel, cell, write) {
  const notebook = panel.model.sharedModel;
  const index = notebook.cells.indexOf(cell.model.sharedModel) + 1;
  const source = write(index);
  if (notebook.cells[index]?.source !== source) {
    notebook.insertCell(index, { cell_type: "code", source });
  }
  panel.content.activeCellIndex = index;
  panel.content.mode = "edit";
  const asking = panel.content.widgets[index];
  await asking.ready;
  asking.editor?.focus();
}

/**
 * @param {Panel} panel
 * @param {CellWidget} cell
 */
function hasFailed(panel, { model: { outputs, sharedModel } }) {
  if (
    !outputs || panel.model.readOnly ||
    !["python", ""].includes(panel.model.defaultKernelLanguage)
  ) return false;
  for (
    let index = outputs.length - 1;
    index >= Math.max(0, outputs.length - 10);
    index--
  ) { // figures follow an error
    if (outputs.get(index).type === "error") {
      return !OUR_CELL.test(sharedModel.source);
    }
  }
  return false;
}

/** @param {CellWidget} cell */
function foldEarlierOutputs({ node, model: { outputs }, outputArea }) {
  if (!outputs || !outputArea) return;
  const folded = outputArea.widgets.filter((_, index) => outputs.get(index)?.metadata.squilla_folded);
  for (const output of folded) output.node.classList.add("squilla-folded");
  if (!folded.length) return;
  node.querySelector(".squilla-unfold")?.remove();
  const button = document.createElement("button");
  const label = () => {
    const isOpen = node.classList.contains("squilla-shows-all");
    const what = `${folded.length} earlier output${folded[1] ? "s" : ""}`;
    button.textContent = isOpen ? "Fold" : `▸ ${what}`;
    button.ariaExpanded = String(isOpen);
  };
  button.className = "squilla-unfold";
  button.dataset.lmSuppressShortcuts = "true";
  button.onclick = () => {
    node.classList.toggle("squilla-shows-all");
    label();
  };
  label();
  folded[0].node.append(button);
}

/**
 * @param {Panel} panel
 * @param {CellWidget} cell
 */
function watch(panel, cell) {
  /** @type {HTMLButtonElement | undefined} */
  let button;
  /** @type {HTMLButtonElement | undefined} */
  let redo;

  function drawButton() {
    if (!hasFailed(panel, cell)) return button?.remove();
    button ??= Object.assign(document.createElement("button"), {
      className: "squilla-ask",
      textContent: "Ask the agent",
      title: "Put an agent cell below. Nothing is sent until you run it.",
      onclick: () => askBelow(panel, cell, (index) => agentCell(panel, index, PROMPT)),
    });
    if (!button.parentNode) cell.node.append(button);
  }

  function drawRedo() {
    const { id, source } = cell.model.sharedModel;
    const canRedo = isUndone(source);
    cell.node.classList.toggle("squilla-undone", canRedo);
    if (!canRedo || panel.model.readOnly) return redo?.remove();
    const [textContent, title] = BUTTONS.redo;
    redo ??= Object.assign(document.createElement("button"), {
      className: "squilla-ask",
      textContent,
      title,
      onclick: () => {
        withNextRun(id, "redo");
        cellRunner.run(panel, cell);
      },
    });
    if (!redo.parentNode) cell.node.append(redo);
  }

  function drawMark() {
    cell.node.classList.toggle(
      "squilla-written",
      Boolean(cell.model.sharedModel.getMetadata("squilla")?.turn),
    );
  }

  cell.node.classList.add("squilla-linked");
  cell.node.addEventListener(FOLLOW_UP, (event) => {
    const { detail } = /** @type {CustomEvent<string>} */ (event);
    askBelow(panel, cell, () => `%%agent\n${detail}`);
  });
  cell.model.outputs?.changed.connect(drawButton);
  cell.model.metadataChanged.connect(drawMark);
  cell.ready.then(drawButton);
  cell.model.sharedModel.changed.connect((_, change) => change.sourceChange && drawRedo());
  cell.ready.then(drawRedo);
  const fold = () => queueMicrotask(() => foldEarlierOutputs(cell));
  cell.outputArea?.outputLengthChanged.connect(fold);
  cell.ready.then(fold);
  drawMark();
}

/** @param {Panel} panel */
export function decorate(panel) {
  function watchNewCells() {
    for (const cell of panel.isDisposed ? [] : panel.content.widgets) {
      if (!watched.has(cell)) watch(panel, cell);
      watched.add(cell);
    }
  }

  panel.model.cells.changed.connect(() => queueMicrotask(watchNewCells));
  panel.context.ready.then(watchNewCells);
}
