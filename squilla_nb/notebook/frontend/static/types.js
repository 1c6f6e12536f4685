// The parts of JupyterLab's interfaces that we use, and the messages that we exchange with the kernel.

/**
 * @template T
 * @typedef {{ connect(slot: (sender: unknown, value: T) => void): void }} Signal
 */

/** @typedef {Record<string, any>} Json */

/**
 * @typedef {object} SharedCell
 * @property {string} id
 * @property {string} cell_type
 * @property {string} source
 * @property {number | null} [execution_count]
 * @property {string} [executionState]
 * @property {(key?: string) => any} getMetadata
 * @property {(key: string, value: unknown) => void} setMetadata
 * @property {() => Json[]} getOutputs
 * @property {(outputs: Json[]) => void} setOutputs
 * @property {(source: string) => void} setSource
 * @property {(start: number, end: number, text: string) => void} updateSource
 * @property {(change: () => void, undoable: boolean, origin: string) => void} transact
 * @property {Signal<{ sourceChange?: unknown }>} changed
 * @property {{ stopCapturing(): void } | null} undoManager
 */

/**
 * @typedef {object} SharedNotebook
 * @property {SharedCell[]} cells
 * @property {(index: number, cell: Json) => SharedCell} insertCell
 * @property {(index: number) => void} deleteCell
 * @property {{ stopCapturing(): void } | null} undoManager
 */

/**
 * @typedef {object} CellWidget
 * @property {HTMLElement} node
 * @property {boolean} [outputHidden]
 * @property {{ focus(): void } | null} editor
 * @property {Promise<void>} ready
 * @property {object} model
 * @property {SharedCell} model.sharedModel
 * @property {boolean} model.trusted
 * @property {boolean} model.isDirty
 * @property {Signal<unknown>} model.metadataChanged
 * @property {{ length: number, get(index: number): { type: string, metadata: Json }, changed: Signal<unknown> }} [model.outputs]
 * @property {{ widgets: { node: HTMLElement }[], outputLengthChanged: Signal<number> }} [outputArea]
 */

/**
 * @typedef {object} Kernel
 * @property {string} clientId
 * @property {string} username
 * @property {Signal<Json>} iopubMessage
 * @property {(content: Json, dispose?: boolean, metadata?: Json) => Json} requestExecute
 * @property {(content: Json) => Promise<{ content: { comms?: Record<string, Json> } }>} requestCommInfo
 * @property {(content: Json, parent: Json) => void} sendInputReply
 * @property {() => void} removeInputGuard
 * @property {Signal<Json>} anyMessage
 * @property {Signal<string>} statusChanged
 * @property {Signal<void>} disposed
 * @property {string} connectionStatus
 * @property {Signal<string>} connectionStatusChanged
 * @property {(message: Json) => unknown} sendShellMessage
 */

/**
 * @typedef {object} Panel
 * @property {string} id
 * @property {boolean} isDisposed
 * @property {{ path: string, isReady: boolean, ready: Promise<void>, disposed: Signal<void> }} context
 * @property {{ kernelChanged: Signal<unknown>, session: { kernel: Kernel | null } | null }} sessionContext
 * @property {{ sharedModel: SharedNotebook, readOnly: boolean, defaultKernelLanguage: string,
 *   cells: { changed: Signal<unknown> }, toJSON(): Json }} model
 * @property {{ widgets: CellWidget[], activeCellIndex: number, mode: string, rendermime: Json,
 *   scrollToCell(cell: CellWidget, align: string): unknown }} content
 */

/**
 * A change to a live view. An edit keeps so much of a string's start and end, and puts a text between them.
 * @typedef {object} Patch
 * @property {string} view
 * @property {number} number
 * @property {boolean} whole
 * @property {Record<string, [start: number, end: number, middle: string]>} edits
 * @property {string[]} gone
 * @property {string} [cell] The start of its cell's source, while a question waits.
 */

/**
 * What a live view needs of whatever shows it.
 * @typedef {object} Host
 * @property {"anywidget" | "link"} name
 * @property {(message: Json) => void} send
 * @property {(element: Element) => void} typeset
 * @property {(line: string) => void} type Answers the kernel's input().
 * @property {(view: Element) => void} dropInputBox
 */

/**
 * What the kernel says of a turn that it shows.
 * @typedef {object} Summary
 * @property {string} view
 * @property {string} cell
 * @property {number} count
 * @property {string} link The comm of the page that ran the cell.
 * @property {string | null} notebook
 * @property {string} widget
 * @property {{ text?: string, record?: string | null, error?: string }} [ended] How to know its output and its cell's error.
 * @property {boolean} [arrived] Whether any page has had that output.
 * @property {string[]} [actions]
 * @property {string} [outdated] Why its answer is out of date.
 * @property {boolean} [approved] Whether this user has approved the code in its cell.
 */

/**
 * A cell that a Refresh would run.
 * @typedef {{ id: string, number: number, title: string, why: string, seconds: number, writes: string }} RefreshRow
 */

/** @typedef {{ cells: RefreshRow[], refusal?: string }} RefreshPlan */

export {};
