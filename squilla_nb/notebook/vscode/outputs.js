// Converts a cell's outputs between VS Code's form and that of an .ipynb file, as its Jupyter extension does.

import { Buffer } from "node:buffer";

/** @import { Api, Json, Output } from "./types.js" */

const STDOUT = "application/vnd.code.notebook.stdout";
const STDERR = "application/vnd.code.notebook.stderr";
const ERROR = "application/vnd.code.notebook.error";

/** @param {string} mime */
const isBinary = (mime) => mime.startsWith("image/") && mime !== "image/svg+xml";

/** @param {Output["items"][number]} item */
function textOf({ mime, data }) {
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  return bytes.toString(isBinary(mime) ? "base64" : "utf8");
}

/** @param {Output["items"][number]} item */
function valueOf(item) {
  const text = textOf(item);
  try {
    return item.mime.endsWith("json") ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

/**
 * Returns an output as a file holds it. Its data is decoded only when it is read, as pictures are large.
 * @param {Output} output
 * @returns {Json}
 */
export function asSaved({ items, metadata = {} }) {
  const mime = items[0]?.mime;
  if (mime === STDOUT || mime === STDERR) {
    const name = mime === STDERR ? "stderr" : "stdout";
    return { output_type: "stream", name, text: items.map(textOf).join("") };
  }
  if (mime === ERROR) {
    const { name, message, stack } = JSON.parse(textOf(items[0]));
    const { ename, evalue, traceback } = metadata.originalError ?? {};
    return {
      output_type: "error",
      ename: ename ?? name ?? "",
      evalue: evalue ?? message ?? "",
      traceback: traceback ?? [stack ?? ""],
    };
  }
  const data = {};
  for (const item of items) {
    const get = () => valueOf(item);
    Object.defineProperty(data, item.mime, { get, enumerable: true, configurable: true });
  }
  const isResult = metadata.outputType === "execute_result";
  return {
    output_type: isResult ? "execute_result" : "display_data",
    data,
    metadata: metadata.metadata ?? {},
  };
}

/**
 * @param {string} mime
 * @param {unknown} value
 */
function bytesOf(mime, value) {
  const isLines = Array.isArray(value) && !mime.endsWith("json");
  const whole = isLines ? value.join("") : value;
  const text = typeof whole === "string" ? whole : JSON.stringify(whole);
  return new Uint8Array(Buffer.from(text, isBinary(mime) ? "base64" : "utf8"));
}

/**
 * Returns a file's output as VS Code holds it.
 * @param {Api} vscode
 * @param {Json} output
 */
export function asShown(vscode, output) {
  const outputType = output.output_type;
  /** @type {Json} */
  let data = output.data;
  /** @type {Json} */
  let about = {
    executionCount: output.execution_count,
    metadata: output.metadata,
  };
  if (outputType === "stream") {
    data = { [output.name === "stderr" ? STDERR : STDOUT]: output.text };
    about = {};
  } else if (outputType === "error") {
    const stack = output.traceback.join("\n");
    data = { [ERROR]: { name: output.ename, message: output.evalue, stack } };
    about = { originalError: output };
  }
  const items = Object.entries(data).map(([mime, value]) =>
    new vscode.NotebookCellOutputItem(bytesOf(mime, value), mime)
  );
  return new vscode.NotebookCellOutput(items, { outputType, ...about });
}
