// Keeps a waiting question where the user can see and reach it: the panels that float over the page, and the shortcut.

export const REVEAL = "squilla-reveal"; // an event on the document, which asks our extension to show a view's cell
const ENOUGH = 120; // pixels of a tall question that make it seen

/**
 * Returns how many pixels of an element's height are on the screen.
 * @param {Element} element
 */
function heightInSight(element) {
  let { top, bottom } = element.getBoundingClientRect();
  for (let box = element.parentElement; box; box = box.parentElement) {
    const { overflowY } = getComputedStyle(box);
    if (overflowY === "visible" || box === document.body) continue;
    if (box === document.documentElement) continue;
    top = Math.max(top, box.getBoundingClientRect().top);
    bottom = Math.min(bottom, box.getBoundingClientRect().bottom);
  }
  return Math.min(bottom, globalThis.innerHeight) - Math.max(top, 0);
}

/** @param {Element} element */
function isShown(element) {
  const wanted = Math.min(0.9 * element.clientHeight, ENOUGH);
  return wanted > 0 && heightInSight(element) >= wanted;
}

/**
 * Whether the user can tell that this question waits. The kernel's own input box may stand in for it.
 * @param {Element} question
 */
export function isInSight(question) {
  const box = question.closest(".jp-Cell")?.querySelector(".jp-Stdin");
  return isShown(question) || Boolean(box && isShown(box)) ||
    Boolean(question.closest(".squilla-dock"));
}

/** Whether the page is the window. In VS Code and Colab it is a frame as tall as its outputs, where nothing can float. */
export const mayFloat = () =>
  globalThis.self === globalThis.top ||
  Boolean(document.querySelector(".jp-Notebook"));

/** Returns the corner of the page in which our panels stand, one above another. */
export function dock() {
  const found = document.querySelector(".squilla-dock");
  if (found) return found;
  const made = document.createElement("div");
  made.className = "squilla-dock";
  return document.body.appendChild(made);
}

/**
 * @param {string} textContent
 * @param {() => void} onclick
 */
export function newButton(textContent, onclick) {
  const made = document.createElement("button");
  return Object.assign(made, { textContent, onclick });
}

/** @param {HTMLElement} question */
function goTo(question) {
  const isTall = question.clientHeight > globalThis.innerHeight / 2;
  question.focus({ preventScroll: true });
  question.scrollIntoView({ block: isTall ? "start" : "nearest" });
}

/**
 * Returns the questions that are drawn, on the screen or off it.
 * @param {string} within A selector for the views to look in.
 */
function drawnQuestions(within) {
  const all = document.querySelectorAll(`${within} .squilla-question`);
  return /** @type {HTMLElement[]} */ ([...all]).filter((question) => question.getClientRects().length);
}

/**
 * Floats a panel over the page, and returns it for a view's question to be drawn in.
 * @param {string} view The view's id.
 * @param {string} cell The start of its cell's source.
 * @param {() => void} stop Stops its turn.
 */
export function float(view, cell, stop) {
  const panel = document.createElement("div");
  const own = `[data-squilla-view="${CSS.escape(view)}"]:not(.squilla-floating)`;
  const show = newButton("Go to its cell", () => {
    const [question] = drawnQuestions(own);
    if (question) goTo(question);
    else document.dispatchEvent(new CustomEvent(REVEAL, { detail: view }));
  });
  const fold = newButton("Fold", () => {
    const isFolded = panel.classList.toggle("squilla-is-folded");
    fold.textContent = isFolded ? "Unfold" : "Fold";
  });
  const halt = newButton("Stop", stop);
  halt.className = "squilla-stop";
  panel.className = "squilla-live";
  panel.dataset.lmSuppressShortcuts = "true";
  panel.innerHTML = `<div class="squilla-line"><b>Waiting for you</b><code></code></div>`;
  panel.querySelector("code")?.append(cell);
  const canShow = drawnQuestions(own).length ||
    document.querySelector(".squilla-linked");
  panel.firstElementChild?.append(...(canShow ? [show] : []), fold, halt);
  for (const button of [show, fold, halt]) {
    button.onmousedown = (event) => event.preventDefault(); // the focus stays where the user works
  }
  return dock().appendChild(panel);
}

/**
 * On Alt+Shift+A, moves to a question: one that is on the screen if there is one, and the next if it is in one.
 * @param {KeyboardEvent} event
 */
export function focusNextQuestion(event) {
  if (!event.altKey || !event.shiftKey || event.code !== "KeyA") return;
  const drawn = drawnQuestions(".squilla-live");
  const questions = drawn.some(isShown) ? drawn.filter(isShown) : drawn;
  if (!questions.length) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  const at = questions.findIndex((one) => one.contains(document.activeElement));
  goTo(questions[(at + 1) % questions.length]);
}
