// Keeps what the user was doing in a live view when part or all of it goes: their focus, their typing and their scrolling.

import { dock, newButton } from "./sight.js";

export const FOLLOW_UP = "squilla-follow-up"; // an event on a cell, which asks our extension for an agent cell below it
const SAVED_VIEW_COMES_IN = 5000; // milliseconds, at most
const IN_FLIGHT = 1000; // milliseconds in which a message and the turn's end can cross

/**
 * Whether an element shows the start of a text.
 * @param {Element} element
 * @param {string} text
 */
function quotes(element, text) {
  const inOneLine = (/** @type {string} */ words) => words.trim().replace(/\s+/g, " ");
  return inOneLine(element.textContent ?? "").includes(
    inOneLine(text).slice(0, 40),
  );
}

/** Watches one live view. */
export class Handover {
  #root;
  /** @type {HTMLElement | null} */
  #cell = null;
  /** @type {Element | null} What had the focus before the user came into the view. */
  #cameFrom = null;
  /** @type {HTMLElement | null} What has the focus in the view. It is remembered, as removing it takes that away. */
  #focused = null;
  /** @type {Map<string, number>} How far each panel is scrolled, by its class. */
  #scrolled = new Map();
  #steerInFlight = ""; // it has been sent, and the kernel has not shown it yet
  #hasLeft = false;
  #observer = new MutationObserver(() => this.#onCellChange());

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    root.addEventListener("pointerdown", () => {
      this.#noteOrigin(document.activeElement);
    });
    root.addEventListener("focusin", ({ target, relatedTarget }) => {
      this.#focused = /** @type {HTMLElement} */ (target);
      // On a click, JupyterLab first focuses the cell around us.
      if (relatedTarget !== this.#cell || !this.#cameFrom) {
        this.#noteOrigin(/** @type {Element | null} */ (relatedTarget));
      }
    });
    root.addEventListener("focusout", ({ target }) => {
      setTimeout(() => {
        const hasMoved = this.#focused === target &&
          this.#focused?.isConnected && document.activeElement !== target;
        if (hasMoved) this.#focused = null;
      });
    });
    root.addEventListener("scroll", ({ target }) => {
      const { className, scrollTop } = /** @type {Element} */ (target);
      if (className.startsWith("squilla-scroll-")) {
        this.#scrolled.set(className, scrollTop);
      }
    }, true);
  }

  /** @param {Element | null} element */
  #noteOrigin(element) {
    if (
      element && element !== document.body && !element.closest(".squilla-live")
    ) {
      this.#cameFrom = element;
    }
  }

  /** Call this after each change of the view. */
  afterDrawing() {
    const cell = /** @type {HTMLElement | null} */ (
      this.#root.closest(".jp-Cell")
    );
    if (cell && cell !== this.#cell) {
      this.#cell = cell;
      this.#observer.observe(cell, { childList: true, subtree: true });
    }
    if (this.#steerInFlight && quotes(this.#root, this.#steerInFlight)) {
      this.#steerInFlight = "";
    }
    if (this.#focused && !this.#root.contains(this.#focused)) {
      this.#afterLosingFocus();
    }
  }

  /** Keys that were meant for a box must not reach the notebook, where they are shortcuts. */
  #afterLosingFocus() {
    const focused = this.#focused;
    if (
      focused instanceof HTMLInputElement && focused.type === "text" &&
      focused.value.trim()
    ) {
      this.#keepUnsent(focused.value, focused);
    } else {
      this.returnFocus();
    }
  }

  /** @param {string} text A steer that has just been sent, and may find that the turn has ended. */
  noteSteer(text) {
    this.#steerInFlight = text;
  }

  /** Offers the last steer again, if the turn's saved output does not show it. */
  #checkLastSteer() {
    const text = this.#steerInFlight;
    if (text && !quotes(this.#cell ?? document.body, text)) {
      this.#keepUnsent(text);
    }
  }

  /** Gives the keyboard back to where it was, or else to the cell, unless the user has taken it elsewhere. */
  returnFocus() {
    const active = document.activeElement;
    this.#focused = null;
    if (active !== document.body && !this.#root.contains(active)) return;
    const places = [this.#cameFrom, this.#cell];
    const place = places.find((element) => element?.getClientRects().length);
    if (place instanceof HTMLElement) place.focus({ preventScroll: true });
  }

  /** Call this once the view is off the page. */
  leave() {
    if (this.#hasLeft) return;
    this.#hasLeft = true;
    const box = /** @type {HTMLInputElement | null} */ (
      this.#root.querySelector(".squilla-controls input")
    );
    if (box?.value.trim() && box !== this.#focused) this.#keepUnsent(box.value);
    if (this.#focused) this.#afterLosingFocus();
    setTimeout(() => this.#checkLastSteer(), IN_FLIGHT);
    this.#scrollAsBefore();
    setTimeout(() => this.#observer.disconnect(), SAVED_VIEW_COMES_IN);
  }

  /** A widget hears late that its output was replaced, and keys that were typed meanwhile would be lost. */
  #onCellChange() {
    if (this.#hasLeft) this.#scrollAsBefore();
    else if (!this.#cell?.contains(this.#root)) this.leave();
  }

  #scrollAsBefore() {
    for (const [name, top] of this.#scrolled) {
      const panel = this.#cell?.querySelector(`.${CSS.escape(name)}`);
      if (!panel?.clientHeight) continue;
      panel.scrollTop = top;
      this.#scrolled.delete(name);
    }
  }

  /**
   * Puts unsent words under the cell, where the user can go on with them. It is no part of the notebook.
   * @param {string} text
   * @param {HTMLInputElement} [typedIn] The box that they are being typed in.
   */
  #keepUnsent(text, typedIn) {
    const cell = this.#cell;
    const line = document.createElement("div");
    const box = document.createElement("input");
    box.value = text;
    box.ariaLabel = "What you typed, which was not sent";
    line.className = "squilla-live squilla-line squilla-unsent";
    line.dataset.lmSuppressShortcuts = "true";
    line.append("Not sent:", box);

    function askNext() {
      cell?.dispatchEvent(new CustomEvent(FOLLOW_UP, { detail: box.value }));
      line.remove();
    }

    const canAsk = cell?.matches(".squilla-linked");
    if (canAsk) line.append(newButton("Put in a cell below", askNext));
    line.append(newButton("Discard", () => {
      line.remove();
      cell?.focus({ preventScroll: true });
    }));
    line.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.stopPropagation(); // they are the notebook's shortcuts too
      const isSent = event.key === "Enter" && event.target === box;
      if (isSent && canAsk && !event.isComposing) {
        event.preventDefault();
        askNext();
      }
    };
    (cell ?? dock()).append(line);
    if (!typedIn) return;
    this.#focused = null;
    box.focus({ preventScroll: true });
    box.setSelectionRange(typedIn.selectionStart, typedIn.selectionEnd);
  }
}
