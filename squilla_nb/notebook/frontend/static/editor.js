// Sets an agent cell's prompt as prose, above its code. It only adds classes to lines.

/** @import { Json } from "./types.js" */

const MAGIC = /^\s*%%agent\b/;
export const DIVIDER = /^# ---- agent (code|scratch|undone)( [0-9a-f]{6}\.[0-9a-f]{6})? ----\s*$/;
const MOST_LINES = 3000;

/**
 * Returns the class of each line of an agent cell, or nothing for another cell.
 * @param {Iterable<string>} lines
 */
export function classesOf(lines) {
  const classes = [];
  let part = "above";
  for (const line of lines) {
    if (part === "above" && MAGIC.test(line)) {
      classes.push("squilla-magic");
      part = "prompt";
    } else if (part === "above") {
      if (line.trim() && !line.trimStart().startsWith("#")) return [];
      classes.push("");
    } else if (DIVIDER.test(line)) {
      classes.push(
        `squilla-divider${part === "prompt" ? " squilla-first" : ""}`,
      );
      part = "code";
    } else {
      classes.push(part === "prompt" ? "squilla-prompt" : "");
    }
    if (classes.length > MOST_LINES) break;
  }
  return part === "above" ? [] : classes;
}

/**
 * Returns the extension, made with JupyterLab's own copy of CodeMirror.
 * @param {Json} view The package @codemirror/view.
 */
export function promptAsProse({ Decoration, EditorView }) {
  return EditorView.decorations.compute(
    ["doc"],
    (/** @type {Json} */ { doc }) =>
      Decoration.set(
        classesOf(doc.iterLines()).flatMap((name, index) =>
          name ? [Decoration.line({ class: name }).range(doc.line(index + 1).from)] : []
        ),
      ),
  );
}
