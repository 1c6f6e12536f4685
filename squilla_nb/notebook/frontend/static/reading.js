// Describes a notebook's cells in the shape of an .ipynb file. Unless a cell is asked for whole, it is kept small.

/** @import { Json, SharedCell } from "./types.js" */

const LONGEST_TEXT = 6000; // characters of one output; the kernel asks for more where it needs it
const WORDS = ["text/plain", "text/markdown", "text/latex"];

/** @param {string | string[]} lines */
function shortened(lines) {
  const text = Array.isArray(lines) ? lines.join("") : String(lines);
  const half = LONGEST_TEXT / 2;
  return text.length > LONGEST_TEXT ? `${text.slice(0, half)}\n[…]\n${text.slice(-half)}` : text;
}

/**
 * Returns an output with its text shortened, and only the types of its pictures and the id of its record.
 * @param {Json} output
 */
function inBrief(
  { output_type, text, data, metadata, ename, evalue, traceback },
) {
  if (output_type === "stream") return { output_type, text: shortened(text) };
  if (output_type === "error") {
    return {
      output_type,
      ename,
      evalue: shortened(evalue),
      traceback: [shortened(traceback.join("\n"))],
    };
  }
  const kinds = Object.keys(data ?? {}).map((
    kind,
  ) => [kind, WORDS.includes(kind) ? shortened(data[kind]) : ""]);
  const record = metadata?.squilla_record;
  const squilla_record = record &&
    {
      id: record.id,
      private: record.private,
      notebook: { privacy: record.notebook?.privacy },
    };
  return {
    output_type,
    data: Object.fromEntries(kinds),
    metadata: { squilla_record, squilla_stale: metadata?.squilla_stale },
  };
}

/**
 * @param {Pick<SharedCell, "id" | "cell_type" | "source" | "execution_count" | "getMetadata" | "getOutputs">} cell
 * @param {boolean} whole
 */
export function describe(cell, whole) {
  const outputs = cell.cell_type === "code" ? cell.getOutputs() : [];
  const { editable, deletable, squilla, tags } = cell.getMetadata();
  return {
    id: cell.id,
    cell_type: cell.cell_type,
    source: cell.source,
    execution_count: cell.execution_count,
    metadata: { editable, deletable, squilla, tags },
    outputs: whole ? outputs : outputs.map(inBrief),
  };
}
