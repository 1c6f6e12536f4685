// The live view. The kernel sends edits to named pieces of HTML (view/parts.py), and this patches the page in place.
// anywidget loads it as one text with its imports, which view/channel.py must list. views.js uses it too.

import { Handover } from "./handover.js";
import { float, focusNextQuestion, isInSight, mayFloat } from "./sight.js";

/** @import { Host, Json, Patch } from "./types.js" */

const SLOT = "<!--slot-->";
const TITLE = "❓ Waiting for you · ";
export const ENDED = "Ended with its kernel";
const NEEDS_A_KERNEL = ".squilla-controls, .squilla-cancel, .squilla-question";
const GUARD = 600; // milliseconds for which a new question ignores clicks
const HOLD = 2500; // for which rows stand still under a pointer that is on a cancel button
const GRACE = 1500; // for which a question is out of sight before it floats
const SILENCE = 8000; // after which a kernel that sends nothing is said to be silent

/** What the kernel shows of one turn, and the way back to it. Several elements may draw one scene. */
export class Scene {
  /** @type {Map<string, string>} Each part's HTML, and under "key/" the keys of its children. */
  strings = new Map();
  /** @type {Set<Drawing>} */
  drawings = new Set();
  id = "";
  #cell = "";
  #number = 0;
  #heard = performance.now();
  #askedForAll = -Infinity;
  #offScreenSince = 0;
  #hasMarkedTitle = false;
  /** @type {{ drawing: Drawing, panel: Element, questions: string } | undefined} */
  #floating;
  #isClosed = false;
  #timer = setInterval(() => this.#tick(), 250);

  /** @param {Host} host */
  constructor(host) {
    this.host = host;
  }

  /** @param {Json} message */
  say(message) {
    const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
    this.host.send({ ...message, id });
  }

  askForAll() {
    this.#askedForAll = performance.now();
    this.say({ kind: "hello", host: this.host.name });
  }

  /** @param {Patch} patch */
  receive({ view, number, whole, edits, gone, cell }) {
    if (this.#isClosed) return;
    this.#heard = performance.now();
    if (!whole && number !== this.#number + 1) { // some were lost
      if (this.#heard > this.#askedForAll + 1000) this.askForAll();
      return;
    }
    [this.id, this.#number] = [view, number];
    this.#cell = cell ?? "";
    if (whole) this.strings.clear();
    for (const key of gone) this.strings.delete(key);
    for (const [key, [start, end, middle]] of Object.entries(edits)) {
      const old = this.strings.get(key) ?? "";
      const text = old.slice(0, start) + middle + old.slice(old.length - end);
      this.strings.set(key, text);
    }
    for (const drawing of this.drawings) drawing.update();
    this.#markTitle();
  }

  /** @param {string} key */
  childrenOf(key) {
    return (this.strings.get(`${key}/`) ?? "").split(" ").filter(Boolean);
  }

  /**
   * Returns a part's children as one piece of HTML. By default that is the whole view.
   * @returns {string}
   */
  html(parent = "") {
    return this.childrenOf(parent).map((key) => this.strings.get(key)?.replace(SLOT, () => this.html(key))).join("");
  }

  /** The keys of the questions that it shows. */
  get questions() {
    return this.childrenOf("").filter((key) => key.startsWith("question"));
  }

  /** Whether a question waits. A silent kernel can take no answer. */
  get waits() {
    return this.questions.length > 0 && !this.#isSilent;
  }

  get #isSilent() {
    return this.strings.has("frame") &&
      performance.now() > this.#heard + SILENCE;
  }

  close() {
    this.#isClosed = true;
    clearInterval(this.#timer);
    this.strings.clear();
    this.#markTitle();
    this.#sink();
  }

  /** Closes the scene, and leaves what its cell shows with nothing to click. */
  endWithKernel() {
    this.close();
    for (const { root } of this.drawings) freeze(root, ENDED);
  }

  #tick() {
    this.#markTitle(); // JupyterLab sets the title anew now and then
    this.#floatIfUnseen();
    for (const drawing of this.drawings) drawing.tick(this.#isSilent);
  }

  #markTitle() {
    if (!this.waits && !this.#hasMarkedTitle) return;
    this.#hasMarkedTitle = this.waits;
    const title = (this.waits ? TITLE : "") + document.title.replace(TITLE, "");
    if (document.title !== title) document.title = title;
  }

  /** Shows a waiting question over the page while it is scrolled away, collapsed, deleted or not yet drawn. */
  #floatIfUnseen() {
    const copies = this.waits
      ? document.querySelectorAll(
        `[data-squilla-view="${CSS.escape(this.id)}"] .squilla-question`,
      )
      : [];
    const own = this.#floating?.drawing.root;
    const others = [...copies].filter((question) => !own?.contains(question));
    if (!this.waits || !mayFloat() || others.some(isInSight)) {
      return this.#sink();
    }
    this.#offScreenSince ||= performance.now();
    const questions = this.questions.join();
    if (performance.now() < this.#offScreenSince + GRACE) return;
    if (this.#floating?.questions === questions) return;
    this.#removeFloating(); // a new question starts unfolded, and at its top
    const stop = () => this.#floating?.drawing.say({ kind: "stop" });
    const panel = float(this.id, this.#cell, stop);
    const drawing = new Drawing(this, panel, "squilla-floating");
    this.#floating = { drawing, panel, questions };
  }

  #sink() {
    this.#removeFloating();
    this.#offScreenSince = 0;
  }

  #removeFloating() {
    this.#floating?.drawing.remove();
    this.#floating?.panel.remove();
    this.#floating = undefined;
  }
}

/**
 * Takes all that needs a kernel out of a view.
 * @param {ParentNode} view
 * @param {string} state What its heading says in place of "Running".
 */
export function freeze(view, state) {
  for (const control of view.querySelectorAll(NEEDS_A_KERNEL)) control.remove();
  view.querySelector(".squilla-state")?.replaceChildren(state);
}

/** @param {string} html */
function parsed(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return /** @type {HTMLElement} */ (template.content.firstElementChild);
}

/**
 * Returns the comment that marks where a part's children go.
 * @param {Node} element
 */
function slotIn(element) {
  return document.createNodeIterator(element, NodeFilter.SHOW_COMMENT)
    .nextNode();
}

/**
 * Makes a node the same as another with as little change as it can, so scroll, focus and selection stay.
 * @param {Node} node
 * @param {Node} wanted
 */
function morph(node, wanted) {
  if (node instanceof Text && wanted instanceof Text) {
    let same = 0;
    while (same < node.length && node.data[same] === wanted.data[same]) same++;
    if (same < Math.max(node.length, wanted.length)) {
      node.replaceData(same, node.length - same, wanted.data.slice(same));
    }
  }
  if (!(node instanceof Element && wanted instanceof Element)) return;
  const isSameKind = node.className === wanted.className; // a closed row may become a lane, which starts open
  const isThePages = (/** @type {string} */ name) => (name === "open" && isSameKind) || name === "aria-disabled";
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && !isThePages(name)) {
      node.removeAttribute(name);
    }
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value && !isThePages(name)) {
      node.setAttribute(name, value);
    }
  }
  let child = node.firstChild;
  for (const next of [...wanted.childNodes]) {
    if (child?.nodeName === next.nodeName) {
      if (child instanceof Comment) return; // the slot, after which come other parts
      morph(child, next);
      child = child.nextSibling;
    } else {
      node.insertBefore(next, child);
    }
  }
  removeFrom(child);
}

/** @param {ChildNode | null} node The first of the siblings to remove. */
function removeFrom(node) {
  while (node) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

/** One element that draws a scene, and turns its clicks and keys into messages. */
export class Drawing {
  root = parsed(
    `<div class="squilla-live jp-RenderedHTMLCommon" data-lm-suppress-shortcuts>
      <div class="squilla-spoken" role="status"></div><div class="squilla-silence"></div>${SLOT}</div>`,
  );
  /** @type {Map<string, { html: string, element: HTMLElement }>} */
  #drawn = new Map();
  /** @type {WeakSet<Element>} */
  #scrolled = new WeakSet();
  #holdUntil = 0;
  #listening = new AbortController();
  #handover = new Handover(this.root);

  /**
   * @param {Scene} scene
   * @param {Element} parent
   * @param {string} [kind] A further class for the element.
   */
  constructor(scene, parent, kind) {
    this.scene = scene;
    const { root } = this, { signal } = this.#listening;
    if (kind) root.classList.add(kind);
    root.classList.toggle("squilla-restored", scene.host.name === "link");
    root.addEventListener("click", (event) => this.#onClick(event));
    root.addEventListener("keydown", (event) => this.#onKey(event));
    root.addEventListener("pointerover", ({ target }) => {
      const isCross = /** @type {Element} */ (target).matches(
        ".squilla-cancel",
      );
      this.#holdUntil = isCross ? performance.now() + HOLD : 0;
    });
    root.addEventListener("pointerleave", () => this.#holdUntil = 0);
    root.addEventListener("scroll", (event) => this.#onScroll(event), true);
    globalThis.addEventListener("keydown", focusNextQuestion, {
      capture: true,
      signal,
    });
    parent.append(root);
    scene.drawings.add(this);
    this.update();
  }

  remove() {
    this.#listening.abort();
    this.scene.drawings.delete(this);
    this.root.remove();
    this.#handover.leave();
  }

  /**
   * Sends an answer or a stop, and lets the keyboard go back to the notebook.
   * @param {Json} message
   */
  say(message) {
    this.scene.say(message);
    if (message.kind === "stop" && this.root.querySelector(".squilla-lost")) {
      this.scene.host.dropInputBox(this.root);
    }
    if (message.kind === "steer") this.#handover.noteSteer(message.text);
    else this.#handover.returnFocus();
  }

  /** @param {boolean} isSilent */
  tick(isSilent) {
    this.update();
    const words = isSilent ? "The kernel has gone silent. If it was restarted, this turn has ended." : "";
    this.#write(".squilla-silence", words);
  }

  update() {
    if (performance.now() < this.#holdUntil || !this.scene.strings.size) return;
    this.root.dataset.squillaView = this.scene.id;
    this.#arrange(this.root, "");
    this.#handover.afterDrawing();
    for (const key of this.#drawn.keys()) {
      if (!this.scene.strings.has(key)) this.#drawn.delete(key);
    }
    const question = this.root.querySelector(".squilla-question");
    const state = this.root.querySelector(".squilla-state")?.lastChild;
    const spoken = question?.getAttribute("aria-label") ?? state?.textContent;
    this.#write(".squilla-spoken", spoken ?? "");
  }

  /**
   * @param {string} selector
   * @param {string} text
   */
  #write(selector, text) {
    const element = /** @type {Element} */ (this.root.querySelector(selector));
    if (element.textContent !== text) element.textContent = text;
  }

  /**
   * Puts a part's children in its slot. One that is in its place is never moved, which would reset it.
   * @param {Element} element
   * @param {string} key
   */
  #arrange(element, key) {
    const slot = slotIn(element), parent = slot?.parentNode;
    if (!slot || !parent) return;
    const keys = element.matches(".squilla-floating") ? this.scene.questions : this.scene.childrenOf(key);
    const children = keys.map((key) => this.#draw(key));
    const wanted = /** @type {Set<Node>} */ (new Set(children));
    for (let node = slot.nextSibling; node;) {
      const next = node.nextSibling;
      if (!wanted.has(node)) node.remove();
      node = next;
    }
    let last = slot;
    for (const child of children) {
      if (last.nextSibling !== child) {
        parent.insertBefore(child, last.nextSibling);
      }
      last = child;
    }
  }

  /** @param {string} key */
  #draw(key) {
    const html = this.scene.strings.get(key) ?? "";
    let part = this.#drawn.get(key);
    if (part?.html !== html) {
      if (part) morph(part.element, parsed(html));
      else if (key.startsWith("question")) part = guarded(html);
      part = { html, element: part?.element ?? parsed(html) };
      this.#drawn.set(key, part);
      const { element } = part;
      if (/\\[[(]/.test(html)) {
        queueMicrotask(() => this.scene.host.typeset(element));
      }
    }
    if (html.includes(SLOT)) this.#arrange(part.element, key);
    return part.element;
  }

  /** @param {MouseEvent} event */
  #onClick({ target, detail }) {
    const clicked = /** @type {Element} */ (target).closest("button, summary");
    if (clicked instanceof HTMLButtonElement) {
      if (detail < 2) this.#send(clicked); // the second half of a double click may land on what has just appeared
    } else if (clicked?.parentElement instanceof HTMLDetailsElement) {
      const row = clicked.parentElement;
      this.#sayOpened(row, !row.open);
    }
  }

  /**
   * A lane starts open, so scrolling is the only sign that the user reads it and wants it to stay so.
   * @param {Event} event
   */
  #onScroll({ target }) {
    const row = /** @type {Element} */ (target).closest("details");
    if (!row || this.#scrolled.has(row)) return;
    this.#scrolled.add(row);
    this.#sayOpened(row, true);
  }

  /**
   * @param {Element} details
   * @param {boolean} open
   */
  #sayOpened(details, open) {
    for (const [row, { element }] of this.#drawn) {
      if (element === details.parentElement) {
        this.scene.say({ kind: "opened", row, open });
      }
    }
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const { key, target, isComposing, repeat } = event;
    if (key === "Enter" || key === " ") event.stopPropagation(); // they are the notebook's shortcuts too
    if (key === "Enter" && target instanceof HTMLInputElement) {
      if (!isComposing && !repeat) this.#send(target);
    }
  }

  /** @param {HTMLElement} control */
  #send(control) {
    if (control.hasAttribute("aria-disabled") || !control.dataset.says) return;
    const { scene } = this, message = JSON.parse(control.dataset.says);
    const question = control.closest(".squilla-question");
    const box = control instanceof HTMLInputElement ? control : question?.querySelector("input");
    const text = box?.value ?? "";
    if (message.choice === "") return; // a box that only goes with a button
    if (box === control && !text.trim() && message.kind !== "type") return;
    if (message.kind === "type") scene.host.type(text);
    else this.say({ ...message, text });
    if (box && message.kind !== "answer") box.value = "";
    if (message.kind === "answer") {
      setDisabled(/** @type {Element} */ (question), true);
    }
    this.#holdUntil = 0;
  }
}

/**
 * @param {Element} question
 * @param {boolean} isDisabled
 */
function setDisabled(question, isDisabled) {
  for (const control of question.querySelectorAll('[data-says*="answer"]')) {
    if (isDisabled) control.setAttribute("aria-disabled", "true");
    else control.removeAttribute("aria-disabled");
  }
}

/**
 * Makes a question that takes no answer until it has been there for a moment.
 * @param {string} html
 */
function guarded(html) {
  const element = parsed(html);
  setDisabled(element, true);
  setTimeout(() => setDisabled(element, false), GUARD);
  return { html, element };
}

/** What anywidget calls: once for the widget, and once for each output that shows it. */
export default function widget() {
  /** @type {Scene} */
  let scene;
  let isClosed = false;
  const onGone = () => scene.endWithKernel();
  const onStatus = (/** @type {unknown} */ _, /** @type {string} */ status) =>
    /restarting|dead/.test(status) && onGone();
  return {
    /** @param {{ model: Json }} context */
    initialize({ model }) {
      const manager = model.widget_manager;
      scene = new Scene({
        name: "anywidget",
        send: (message) => model.send(message),
        typeset: (element) => manager?.rendermime?.latexTypesetter?.typeset(element),
        type() {},
        dropInputBox(root) {
          manager?.kernel?.removeInputGuard?.(); // else JupyterLab refuses to run the next cell
          const place = root.closest(".jp-Notebook") ?? document;
          place.querySelector(".jp-Stdin")?.remove();
        },
      });
      model.on(
        "msg:custom",
        (/** @type {Patch} */ patch) => scene.receive(patch),
      );
      manager?.kernel?.statusChanged.connect(onStatus);
      manager?.kernel?.disposed.connect(onGone);
      scene.askForAll();
      return () => {
        manager?.kernel?.statusChanged.disconnect(onStatus);
        manager?.kernel?.disposed.disconnect(onGone);
        isClosed = true;
        scene.close();
      };
    },

    /** @param {{ el: Element }} context */
    render({ el }) {
      const drawing = new Drawing(scene, el);
      return () => {
        drawing.remove();
        setTimeout(() => { // moving a cell draws its outputs anew
          const inCells = [...scene.drawings].filter(({ root }) => !root.matches(".squilla-floating"));
          if (!isClosed && !inCells.length) scene.say({ kind: "removed" });
        }, GRACE / 3);
      };
    },
  };
}
