import { createElement } from "./lib/dom.js";
import { findTopics, hasName, isSameName } from "./topics.js";

const MAX_SUGGESTIONS = 8;

/** An autocomplete list of topic names. The focus stays in `field`. */
export class Suggestions {
  #field;
  #list;
  #onSelect;
  #names = [];
  #activeIndex = -1;

  constructor(field, list, onSelect) {
    this.#field = field;
    this.#list = list;
    this.#onSelect = onSelect;
    field.setAttribute("aria-controls", list.id);
    field.setAttribute("aria-autocomplete", "list");
    field.addEventListener("blur", () => this.close());
    list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  /** With `preselect`, Enter selects the best match, unless `query` is already that complete name. */
  showMatches(query, { excludedNames = [], preselect = false }) {
    const names = findTopics(query).map((topic) => topic.name);
    const isExactMatch = names.length > 0 && isSameName(names[0], query);
    this.#names = names.filter((name) => !hasName(excludedNames, name)).slice(0, MAX_SUGGESTIONS);
    this.#render(preselect && !isExactMatch && this.#names.length ? 0 : -1);
  }

  close() {
    this.#names = [];
    this.#render(-1);
  }

  /** Return whether the list consumed `event`. */
  handleKeyDown(event) {
    const count = this.#names.length;
    if (!count || event.shiftKey) return false;
    if (event.key === "ArrowDown") this.#render((this.#activeIndex + 1) % count);
    else if (event.key === "ArrowUp") this.#render((Math.max(this.#activeIndex, 0) + count - 1) % count);
    else if (event.key === "Escape") this.close();
    else if (["Enter", "Tab"].includes(event.key) && this.#activeIndex >= 0)
      this.#selectName(this.#names[this.#activeIndex]);
    else return false;
    event.preventDefault();
    return true;
  }

  #selectName(name) {
    this.close();
    this.#onSelect(name);
  }

  #render(activeIndex) {
    this.#activeIndex = activeIndex;
    const options = this.#names.map((name, index) => {
      const attributes = { id: `${this.#list.id}-${index}`, "aria-selected": String(index === activeIndex) };
      return createElement(
        "li",
        { role: "option", ...attributes, onclick: () => this.#selectName(name) },
        name,
      );
    });
    this.#list.replaceChildren(...options);
    this.#list.hidden = options.length === 0;
    if (options[activeIndex]) this.#field.setAttribute("aria-activedescendant", options[activeIndex].id);
    else this.#field.removeAttribute("aria-activedescendant");
    if (this.#field.hasAttribute("aria-expanded")) this.#field.ariaExpanded = String(options.length > 0);
  }
}
