import { createElement, renderIfChanged, createIcon } from "../lib/dom.js";
import { renderAttachments } from "./attachments.js";
import { renderByline } from "./byline.js";
import { SplitTurnList } from "./split-turns.js";
import { MarkdownBody } from "./markdown-body.js";
import { Footer } from "./footer.js";
import { StepList } from "./steps.js";
import { MessageToolbar } from "./toolbar.js";

/** One message. The row is reused from unsent or streaming to stored, and renders only what changed. */
export class MessageRow {
  element;
  #message;
  #markdownBody;
  #steps;
  #byline = createElement("div", { class: "byline" });
  #quote = createElement("blockquote", { class: "quote", dir: "auto", tabindex: "0" });
  #text = createElement("div", { class: "text", dir: "auto" });
  #files = createElement("div", { class: "files" });
  #splitTurns = new SplitTurnList();
  #footer = new Footer();
  #toolbar;

  constructor({ id, role, sender }) {
    this.#markdownBody = role === "user" ? null : new MarkdownBody();
    this.#steps = role === "user" ? new StepList(id) : null;
    const avatar = role === "user" ? [...(sender || "?")][0].toUpperCase() : createIcon(role);
    this.#toolbar = new MessageToolbar(role === "agent" && this.#markdownBody.toolbarButtons);
    this.element = createElement(
      "article",
      { class: `message ${role}`, "data-id": id, tabindex: "-1" },
      createElement("div", { class: "avatar", "aria-hidden": "true" }, avatar),
      createElement("header", {}, this.#byline, this.#toolbar.elements),
      createElement(
        "div",
        { class: "content" },
        this.#quote,
        this.#markdownBody?.element ?? this.#text,
        this.#files,
        this.#steps?.element,
        this.#splitTurns.element,
        this.#footer.element,
      ),
    );
  }

  update(message, getRelations) {
    const hasChanged = message !== this.#message;
    this.#message = message;
    renderByline(this.#byline, message);
    this.#splitTurns.update(message, getRelations);
    if (message.turns) this.#footer.update({}, {});
    else this.#footer.update(message, getRelations(message));
    if (!hasChanged) return;

    const { classList } = this.element;
    classList.toggle("unsent", Boolean(message.unsent));
    classList.toggle("streaming", Boolean(message.draft));
    classList.toggle("failed", message.status === "failed" && message.kind !== "stopped");
    classList.toggle("acknowledgement", message.kind === "ticket");
    classList.toggle("approval", Boolean(message.approval));
    classList.toggle("asking", message.approval?.state === "pending");
    this.#toolbar.update(message);
    renderIfChanged(this.#quote, message.quote, () => message.quote);
    renderIfChanged(this.#files, message.files, () => renderAttachments(message.files ?? []));
    this.#steps?.update(message.turns ? undefined : message.turn);
    this.renderBody();
  }

  renderBody() {
    if (this.#markdownBody) this.#markdownBody.render(this.#message);
    else renderIfChanged(this.#text, this.#message.text, () => this.#message.text);
  }
}
