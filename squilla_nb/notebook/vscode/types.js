// The parts of VS Code's interfaces that we use.

/** @typedef {Record<string, any>} Json */
/** @typedef {Json} Api The module "vscode". */

/**
 * @typedef {object} Output
 * @property {{ mime: string, data: Uint8Array }[]} items
 * @property {Json} [metadata]
 */

/**
 * @typedef {object} Cell
 * @property {number} index
 * @property {number} kind
 * @property {Notebook} notebook
 * @property {{ uri: object, languageId: string, getText(): string, positionAt(offset: number): object }} document
 * @property {{ id?: string, metadata?: Json }} metadata The inner one is the cell's metadata in the file.
 * @property {Output[]} outputs
 * @property {{ executionOrder?: number }} [executionSummary]
 */

/**
 * @typedef {object} Notebook
 * @property {{ path: string }} uri
 * @property {string} notebookType
 * @property {boolean} isClosed
 * @property {Json} metadata
 * @property {() => Cell[]} getCells
 */

/**
 * A kernel's connection.
 * @typedef {object} Peer
 * @property {(message: Json) => void} send
 * @property {() => void} close
 * @property {boolean} isClosed
 */

/**
 * What is done with a kernel's connection.
 * @typedef {object} Listener
 * @property {(message: Json) => void} onMessage
 * @property {() => void} onClose
 */

export {};
