import { createCopyButton } from "../controls.js";
import { createElement } from "../lib/dom.js";

const BLOCKS_PER_CHUNK = 200;

/** The body of a reply or notice, as HTML or raw text. No other module inserts the server's HTML. */
export class MarkdownBody {
  #htmlElement = createElement("div", { class: "markdown" });
  #rawText = new Text();
  #rawElement = createElement("pre", { class: "raw", hidden: true }, this.#rawText);
  #rawToggle = createElement(
    "button",
    { type: "button", class: "quiet", "aria-pressed": "false", onclick: () => this.#toggleRaw() },
    gettext("Raw"),
  );
  #message;
  #html;
  #finalizedState = { fragments: null, renderedCount: 0 };
  #tailNodes = [];
  #rawSource;

  element = createElement("div", { class: "prose" }, this.#htmlElement, this.#rawElement);
  toolbarButtons = [this.#rawToggle, createCopyButton(() => this.#source.text, gettext("Copy reply"))];

  render(message) {
    this.#message = message;
    if (message.draft) this.#renderDraft(message.draft);
    else if (message.html !== this.#html) this.#renderStored(message);
    this.#html = message.html;
    if (!this.#rawElement.hidden) this.#renderRaw();
  }

  get #source() {
    return this.#message.draft?.source ?? this.#message;
  }

  #renderStored(message) {
    const fragment = parseWithoutHeading(message);
    // Chunks have estimated heights, which would shift the scroll position inside a partly read message.
    const isPartlyScrolled = this.#htmlElement.hasChildNodes() && spansViewport(this.#htmlElement);
    this.#htmlElement.replaceChildren(isPartlyScrolled ? fragment : groupIntoChunks(fragment));
  }

  /** Only `tail` is parsed again, so the cost of an update does not grow with the length of the reply. */
  #renderDraft({ settled, tail }) {
    if (settled !== this.#finalizedState.fragments) {
      this.#finalizedState = { fragments: settled, renderedCount: 0 };
      this.#htmlElement.replaceChildren();
    }
    this.#tailNodes.forEach((node) => node.remove());
    this.#htmlElement.append(
      groupIntoChunks(parseWithControls(settled.slice(this.#finalizedState.renderedCount).join(""))),
    );
    this.#finalizedState.renderedCount = settled.length;
    this.#tailNodes = [...parseHtml(tail).childNodes];
    this.#htmlElement.append(...this.#tailNodes);
  }

  #renderRaw() {
    const source = this.#source;
    if (source === this.#rawSource) this.#rawText.appendData(source.text.slice(this.#rawText.length));
    else if (this.#rawText.data !== source.text) this.#rawText.data = source.text;
    this.#rawSource = source;
  }

  #toggleRaw() {
    const isRaw = this.#rawElement.hidden;
    this.#rawElement.hidden = !isRaw;
    this.#htmlElement.hidden = isRaw;
    this.#rawToggle.ariaPressed = String(isRaw);
    if (isRaw) this.#renderRaw();
  }
}

function parseHtml(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/** A ticket's message starts with the ticket's name, which the byline gives as a link. */
function parseWithoutHeading({ html = "", ticket }) {
  const fragment = parseWithControls(html);
  const firstElement = fragment.firstElementChild;
  if (ticket && firstElement?.textContent.startsWith(`#${ticket.number} `)) firstElement.remove();
  return fragment;
}

function parseWithControls(html) {
  const fragment = parseHtml(html);
  for (const block of fragment.querySelectorAll(".highlight")) {
    const getCode = () => block.querySelector("pre").textContent.replace(/\n$/, "");
    block.append(createCopyButton(getCode, gettext("Copy code")));
  }
  // These elements scroll horizontally, and keyboard scrolling requires them to be focusable.
  for (const scrollableElement of fragment.querySelectorAll("pre, table")) scrollableElement.tabIndex = 0;
  return fragment;
}

function spansViewport(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return top < 0 && bottom > innerHeight;
}

/** The browser lays out a chunk only near the viewport. The first and last blocks are not in a chunk. */
function groupIntoChunks(fragment) {
  if (fragment.childElementCount <= 5 * BLOCKS_PER_CHUNK) return fragment;
  const blocks = [...fragment.children].slice(BLOCKS_PER_CHUNK, -BLOCKS_PER_CHUNK);
  for (let start = 0; start < blocks.length; start += BLOCKS_PER_CHUNK) {
    const chunk = createElement("div", { class: "stretch" });
    blocks[start].before(chunk);
    chunk.append(...blocks.slice(start, start + BLOCKS_PER_CHUNK));
  }
  return fragment;
}
