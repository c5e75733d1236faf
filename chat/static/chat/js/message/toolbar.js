import { quoteMessage } from "../composer/composer.js";
import { createActionButton, createCopyButton } from "../controls.js";
import { createElement, createIcon } from "../lib/dom.js";
import { buildViewUrl } from "../view.js";
import { openTagEditor } from "./tag-editor.js";

/** The buttons that every message has. On a phone they are collapsed behind a More button. */
export class MessageToolbar {
  elements;
  #message;
  #storedMessageButtons = [
    createActionButton(gettext("Reply"), () => quoteMessage(this.#message), { className: "quiet" }),
    createCopyButton(() => this.#messageUrl, gettext("Copy link"), gettext("Link")),
    createElement(
      "button",
      {
        type: "button",
        class: "quiet",
        "aria-label": gettext("Edit tags"),
        onclick: () => openTagEditor(this.#message),
      },
      gettext("Tags"),
    ),
  ];

  constructor(extraButtons) {
    const onclick = () => (moreButton.ariaExpanded = String(moreButton.ariaExpanded === "false"));
    const attributes = { "aria-label": gettext("More"), "aria-expanded": "false" };
    const moreButton = createElement(
      "button",
      { type: "button", class: "quiet more", ...attributes, onclick },
      createIcon("more"),
    );
    this.elements = [
      moreButton,
      createElement("div", { class: "tools" }, extraButtons, this.#storedMessageButtons),
    ];
  }

  update(message) {
    this.#message = message;
    for (const button of this.#storedMessageButtons)
      button.disabled = Boolean(message.unsent || message.draft);
  }

  get #messageUrl() {
    return new URL(buildViewUrl({ message: this.#message.id }), location.href).href;
  }
}
