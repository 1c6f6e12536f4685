// The review view: one row at a time, labelled from the keyboard. All text is set as text, never as HTML.

/**
 * @typedef {{position: number, name: string, text: string, pictures: string[], label: string}} Card
 * @typedef {{kind: "sample", file: string, field: string | null, prompt: string, classes: string[], isOpen: boolean,
 *   cards: Card[]}} Sample
 * @typedef {{name: string, text: string, label: string, model: string | null}} Disagreement
 * @typedef {Sample | {kind: "saved", position: number, label: string} | {kind: "disagreements", rows: Disagreement[]}
 *   | {kind: "error", text: string, position: number | null}} Message
 * @typedef {(message: Message & {view: string}) => void} Listener
 * @typedef {{send(message: object): void, on(event: string, listener: Listener): void,
 *   off(event: string, listener: Listener): void}} Model
 */

const DIGITS = [..."1234567890"];
const KERNEL_GONE = "The kernel has restarted or gone. Run the map's cell and this one again, to go on from here.";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @param {string} name
 * @param {string | undefined} key
 * @param {() => void} act
 */
function button(name, key, act) {
  const made = element("button", { type: "button", onclick: act }, name);
  if (key) made.dataset.key = key;
  return made;
}

/**
 * Returns each class's key: y and n for a yes or no, its own digit on a scale, and otherwise 1 to 9 and 0.
 * Where there are more classes than digits, or any label may be typed, there are none.
 * @param {Sample} sample
 * @returns {Map<string, string>}
 */
function keysFor({ classes, isOpen }) {
  if (classes.length > DIGITS.length || (isOpen && classes.some((name) => /^\d/.test(name)))) return new Map();
  if (!isOpen && classes.length === 2 && classes.includes("yes") && classes.includes("no")) {
    return new Map([["y", "yes"], ["n", "no"], ["1", classes[0]], ["2", classes[1]]]);
  }
  if (classes.every((name) => DIGITS.includes(name))) return new Map(classes.map((name) => [name, name]));
  return new Map(classes.map((name, place) => [DIGITS[place], name]));
}

class ReviewView {
  /**
   * @param {HTMLElement} root
   * @param {Sample} sample
   * @param {(message: object) => void} send
   */
  constructor(root, sample, send) {
    this.root = root;
    this.sample = sample;
    this.send = send;
    this.keys = keysFor(sample);
    this.saved = new Map(sample.cards.map((card) => [card.position, card.label]));
    this.unsaved = 0;
    this.place = 0;

    this.heading = element("b");
    this.status = element("span", { className: "hint", role: "status" });
    this.progress = element("progress", { max: sample.cards.length, ariaLabel: "Rows labelled" });
    this.error = element("div", { className: "error", role: "alert", hidden: true });
    this.text = element("div", { className: "text", tabIndex: 0, ariaLive: "polite" });
    this.choices = element("div", { className: "buttons" });
    /** @type {HTMLInputElement} */
    this.box = element("input", { ariaLabel: "Label", placeholder: "Type a label, then Enter" });
    this.box.hidden = this.keys.size > 0 && !sample.isOpen;
    this.box.oninput = () => this.drawChoices();
    this.labelling = element("div", {}, this.text, this.box, this.choices, this.moves());
    this.ending = element("div", { hidden: true });
    const prompt = element("div", { className: "prompt", tabIndex: 0 }, sample.prompt);
    root.replaceChildren(
      element("div", { className: "top" }, this.heading, this.status),
      this.progress,
      this.error,
      this.labelling,
      this.ending,
      element("details", {}, element("summary", {}, "What the model was asked"), prompt),
    );
    root.onkeydown = (event) => this.onKey(event);
    root.onfocus = () => this.focus();
    this.goTo(this.nextUnlabelled(0));
  }

  moves() {
    return element(
      "div",
      { className: "buttons" },
      button("Back", "←", () => this.move(-1)),
      button("Skip", "→", () => this.move(1)),
      button("Clear", "Del", () => this.label("")),
      button("Finish", undefined, () => this.goTo(this.sample.cards.length)),
      element("span", { className: "hint" }, "Click the text to use the keys. Esc leaves."),
    );
  }

  /** @param {number} from */
  nextUnlabelled(from) {
    const found = this.sample.cards.findIndex((card, place) => place >= from && !card.label);
    return found < 0 ? this.sample.cards.length : found;
  }

  /** Keeps the keyboard here, as the button that had it may be gone. */
  focus() {
    const typed = !this.box.hidden && !this.labelling.hidden;
    (typed ? this.box : this.root).focus({ preventScroll: true });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const act = this.actionFor(event);
    if (!act) {
      if (event.key.length === 1 && event.key !== " " && !this.box.hidden) this.focus(); // so it is typed in the box
      return;
    }
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat || event.key.startsWith("Arrow")) act(); // a key that is held down labels one row
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {(() => void) | undefined}
   */
  actionFor({ key, target }) {
    if (key === "Escape") {
      return () => /** @type {HTMLElement | null} */ (this.root.closest(".jp-Cell"))?.focus();
    }
    if (target === this.box && this.box.value) {
      return key === "Enter" ? () => this.labelTyped() : undefined;
    }
    if (key === "ArrowLeft") return () => this.move(-1);
    if (key === "ArrowRight") return () => this.move(1);
    if (key === "Delete") return () => this.label("");
    const name = this.keys.get(key.toLowerCase());
    return name === undefined ? undefined : () => this.label(name);
  }

  /** Returns the classes that fit what is typed, the best first. */
  matches() {
    const typed = this.box.value.trim().toLowerCase();
    /** @param {string} name */
    const rank = (name) => name.toLowerCase() === typed ? 0 : name.toLowerCase().startsWith(typed) ? 1 : 2;
    const fitting = this.sample.classes.filter((name) => name.toLowerCase().includes(typed));
    return fitting.sort((one, other) => rank(one) - rank(other));
  }

  labelTyped() {
    const name = this.sample.isOpen ? this.box.value.trim() : this.matches()[0];
    if (name) this.label(name);
  }

  /** @param {string} name */
  label(name) {
    const card = this.sample.cards[this.place];
    if (!card) return;
    card.label = name;
    this.unsaved += 1;
    this.error.hidden = true;
    this.send({ kind: "label", position: card.position, label: name });
    this.goTo(name ? this.nextUnlabelled(this.place + 1) : this.place);
  }

  /** @param {number} step */
  move(step) {
    this.goTo(Math.min(Math.max(this.place + step, 0), this.sample.cards.length));
  }

  /** @param {number} place */
  goTo(place) {
    const hadFocus = this.root.contains(document.activeElement);
    const card = this.sample.cards[place];
    this.place = place;
    this.box.value = "";
    this.labelling.hidden = !card;
    this.ending.hidden = Boolean(card);
    if (card) {
      const pictures = card.pictures.map((src) => element("img", { src, alt: "The item's picture" }));
      this.text.replaceChildren(card.text, ...pictures);
      this.text.scrollTop = 0;
      this.drawChoices();
    } else {
      this.ending.replaceChildren(element("p", {}, "Comparing with the model…"));
      this.send({ kind: "disagreements" });
    }
    this.drawStatus();
    if (hadFocus) this.focus();
  }

  drawChoices() {
    const card = this.sample.cards[this.place];
    const keyOf = new Map([...this.keys].reverse().map(([key, name]) => [name, key]));
    const buttons = this.matches().map((name, place) => {
      const made = button(name, keyOf.get(name), () => this.label(name));
      made.ariaPressed = String(name === card.label);
      made.classList.toggle("first-match", place === 0 && Boolean(this.box.value) && !this.sample.isOpen);
      return made;
    });
    this.choices.replaceChildren(...buttons);
  }

  drawStatus() {
    const { cards, field, file } = this.sample;
    const card = cards[this.place];
    const done = cards.filter(({ label }) => label).length;
    const where = card ? `${this.place + 1} of ${cards.length} · row ${card.name}` : "Disagreements";
    this.heading.textContent = field ? `${where} · ${field}` : where;
    this.progress.value = done;
    const saving = this.unsaved ? `${this.unsaved} not saved yet; waiting for the kernel` : `saved in ${file}`;
    this.status.textContent = `${done} labelled · ${saving}`;
  }

  /** @param {Disagreement[]} rows */
  drawDisagreements(rows) {
    const done = this.sample.cards.filter(({ label }) => label).length;
    const left = this.sample.cards.length - done;
    /** @type {(tag: "th" | "td", cells: string[]) => HTMLElement} */
    const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
    const table = element(
      "table",
      {},
      line("th", ["Row", "Text", "You", "Model"]),
      ...rows.map((row) => line("td", [row.name, row.text, row.label, row.model ?? "(no answer)"])),
    );
    const onward = button(`Label the other ${left}`, undefined, () => this.goTo(this.nextUnlabelled(0)));
    const advice = "Changing only these labels would flatter the model.";
    this.ending.replaceChildren(
      element("p", {}, `The model differs from you on ${rows.length} of ${done}. ${rows.length ? advice : ""}`),
      element("div", { className: "table", tabIndex: 0, hidden: !rows.length }, table),
      element("div", { className: "buttons" }, button("Back", "←", () => this.move(-1)), ...(left ? [onward] : [])),
    );
  }

  /** @param {Message} message */
  receive(message) {
    if (message.kind === "disagreements") this.drawDisagreements(message.rows);
    if (message.kind === "saved") {
      this.unsaved -= 1;
      this.saved.set(message.position, message.label);
      if (!this.sample.classes.includes(message.label) && message.label) this.sample.classes.push(message.label);
    }
    if (message.kind === "error") this.showError(message.text, message.position);
    this.drawStatus();
  }

  /**
   * Says why a label was not saved, and goes back to the first row that lacks one.
   * @param {string} text
   * @param {number | null} position
   */
  showError(text, position) {
    const card = this.sample.cards.find((card) => card.position === position);
    if (!card && !this.error.hidden) return; // a label that was lost matters more
    this.error.textContent = card ? `Row ${card.name} was not saved. ${text}` : text;
    this.error.hidden = false;
    if (!card) return;
    this.unsaved -= 1;
    card.label = this.saved.get(card.position) ?? "";
    this.goTo(Math.min(this.place, this.sample.cards.indexOf(card)));
  }
}

/** @param {{model: Model, el: HTMLElement}} context */
function render({ model, el }) {
  const id = Math.random().toString(36).slice(2); // the same widget may be shown twice
  const root = element("div", { className: "squilla-review", tabIndex: 0, role: "group", ariaLabel: "Review" });
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take 1 for a heading, and y for a code cell
  root.append("The sample shows once the kernel is free.");
  el.append(root);

  /** @type {ReviewView | undefined} */
  let view;
  /** @param {object} message */
  const send = (message) => {
    try {
      model.send({ ...message, view: id });
    } catch (error) {
      console.warn(error);
      const position = "position" in message ? Number(message.position) : null;
      queueMicrotask(() => listen({ kind: "error", text: KERNEL_GONE, position, view: id }));
    }
  };
  /** @type {Listener} */
  const listen = (message) => {
    if (message.view !== id) return;
    if (message.kind === "sample") view = new ReviewView(root, message, send);
    else if (view) view.receive(message);
    else if (message.kind === "error") root.textContent = message.text;
  };
  model.on("msg:custom", listen);
  send({ kind: "hello" });
  return () => model.off("msg:custom", listen);
}

export default { render };
