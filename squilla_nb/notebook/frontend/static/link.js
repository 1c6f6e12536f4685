// The page's end of the link. Each execute request names a comm, on which the kernel then reads and edits the notebook.

import { operations } from "./operations.js";
import { started, wishes } from "./running.js";

/** @import { Json, Kernel, Panel } from "./types.js" */

const VERSION = 1;
const USES_US = /%(agent|squilla)\b/;
export const LOADS_US = /^\s*%\w*load_ext\s+squilla_nb\b/m;
const ANY_PAGE = "squilla-any-page";
const BURST = 250; // milliseconds in which Run All's requests share one copy of the notebook

export const randomId = () => crypto.getRandomValues(new Uint32Array(2)).join("");

const TAB = sessionStorage.getItem("squilla-tab") ?? randomId(); // it outlasts a reload
sessionStorage.setItem("squilla-tab", TAB);
const PAGE = `squilla-${TAB}-${randomId()}`;

/** @type {Set<string>} The comms of the notebooks that are open. One that is opened again starts anew, as after a reload. */
const comms = new Set();

/** @param {string} comm */
export const isOfThisPage = (comm) => comms.has(comm);

/** @type {Set<string>} The comms of the notebooks whose cells a server runs. */
const claiming = new Set();

/** @param {string} comm */
export const isRunByServer = (comm) => claiming.has(comm);

/** @type {WeakSet<Kernel>} */
const loaded = new WeakSet();

/**
 * Whether this page has seen a cell load our magics into the kernel, since that last started.
 * @param {Kernel} kernel
 */
export const hasLoadedUs = (kernel) => loaded.has(kernel);

/**
 * Whether a request is for this notebook. After a reload, the page takes over those of the page before it.
 * @param {Panel} panel
 * @param {string} comm
 * @param {Json} message
 */
function isFor(panel, comm, { comm_id, data }) {
  if (comm_id === comm) return true;
  const beforeReload = comm_id.startsWith(`squilla-${TAB}-`) &&
    !isOfThisPage(comm_id);
  return beforeReload &&
    panel.model.sharedModel.cells.some((cell) => cell.id === data.from);
}

/**
 * @param {Panel} panel
 * @param {Json} request
 */
function answer(panel, request) {
  try {
    return {
      number: request.number,
      result: operations[request.operation](panel, request),
    };
  } catch (error) {
    return {
      number: request.number,
      error: error instanceof Error ? error.message : String(error),
    };
  }
}

/**
 * Sends a comm message by hand, as JupyterLab gives all of a kernel's comms to whichever widget connected first.
 * @param {Kernel} kernel
 * @param {string} comm_id
 * @param {Json} data
 */
export function send(kernel, comm_id, data) {
  const header = {
    msg_id: randomId(),
    msg_type: "comm_msg",
    session: kernel.clientId,
    username: kernel.username,
    date: new Date().toISOString(),
    version: "5.3",
  };
  const content = { comm_id, data };
  kernel.sendShellMessage({
    channel: "shell",
    header,
    parent_header: {},
    metadata: {},
    content,
    buffers: [],
  });
}

/**
 * Links a notebook to its kernel's connection.
 * @param {() => Panel | undefined} openView Gives a view of the notebook, while there is one.
 * @param {Kernel} kernel
 */
export function link(openView, kernel) {
  const comm = `${PAGE}-${randomId()}`;
  let kernelReads = false; // before ipykernel 7.4 no answer can reach a running cell, so the notebook goes ahead of it
  let lastSent = -Infinity;
  comms.add(comm);
  kernel.disposed.connect(() => comms.delete(comm));
  kernel.statusChanged.connect((_, status) => {
    if (/restarting|dead/.test(status)) loaded.delete(kernel);
  });

  /**
   * Returns what a request to run a cell says of the link, and of the button that has the cell run.
   * @param {string | undefined} cell
   * @returns {Json}
   */
  function offer(cell) {
    const wish = cell && wishes.get(cell);
    if (cell) wishes.delete(cell);
    return { version: VERSION, comm, ...(wish ? { [wish]: true } : {}) };
  }

  /**
   * Says that this page's user ran the code that a server has sent to the kernel, if that is so.
   * @param {Panel} panel
   * @param {Json} request
   */
  function claim(panel, { number, source }) {
    const { cells } = panel.model.sharedModel;
    const cell = [...started].find((one) => one.source.trim() === source.trim() && cells.includes(one));
    if (!cell) return;
    started.delete(cell);
    claiming.add(comm);
    const { model } = panel.content.widgets[cells.indexOf(cell)];
    if (!cell.getOutputs().length) model.trusted = true; // as JupyterLab does for a cell that it runs itself
    if (LOADS_US.test(source)) loaded.add(kernel);
    const result = { cellId: cell.id, squilla_link: offer(cell.id) };
    send(kernel, ANY_PAGE, { number, result });
  }

  const requestExecute = kernel.requestExecute.bind(kernel);
  kernel.requestExecute = (content, dispose, metadata) => {
    const panel = openView();
    if (!panel || !metadata?.cellId) {
      return requestExecute(content, dispose, metadata);
    }
    const isCell = content.store_history !== false;
    const squilla_link = offer(isCell ? metadata.cellId : undefined);
    if (
      !kernelReads && USES_US.test(content.code) &&
      performance.now() - lastSent > BURST
    ) {
      squilla_link.notebook = operations.read(panel, {});
      lastSent = performance.now();
    }
    const future = requestExecute(content, dispose, {
      ...metadata,
      squilla_link,
    });
    if (LOADS_US.test(content.code)) {
      const onReply = (/** @type {Json} */ reply) => reply.content.status === "ok" && loaded.add(kernel);
      future.done.then(onReply, () => {}); // it is rejected if the kernel ends first
    }
    return future;
  };

  kernel.iopubMessage.connect((_, { header, content }) => {
    const panel = header.msg_type === "comm_msg" && openView();
    if (panel && content.comm_id === ANY_PAGE) claim(panel, content.data);
    if (!panel || !isFor(panel, comm, content)) return;
    kernelReads ||= content.data.operation === "read";
    send(kernel, content.comm_id, answer(panel, content.data));
  });
}
