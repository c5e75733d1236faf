import { getJson } from "../lib/api.js";
import { createElement, renderIfChanged, createListRenderer } from "../lib/dom.js";
import { interpolateCount } from "../lib/format.js";
import { createRefresher } from "../lib/refresher.js";

const STATE_LABELS = {
  asking: gettext("Needs you"),
  running: gettext("Running"),
  done: gettext("Done"),
  failed: gettext("Failed"),
  denied: gettext("Denied"),
};

/** Return a function that renders tool calls in `parent`. An expanded step stays expanded on update. */
export function createStepListRenderer(parent) {
  const renderList = createListRenderer(parent, "index", renderStep, () =>
    createElement("details", { class: "step" }),
  );
  return (steps) => renderList(steps.map((step, index) => ({ ...step, index })));
}

function renderStep(step) {
  return [
    createElement(
      "summary",
      {},
      createElement("code", {}, step.title || step.tool),
      createElement("span", { class: `outcome ${step.state}` }, STATE_LABELS[step.state] ?? step.state),
    ),
    [step.arguments, step.output].map((text) => text && createElement("pre", { tabindex: "0" }, text)),
  ];
}

/** A collapsible list of a turn's tool calls. They are fetched only while the list is expanded. */
export class StepList {
  #messageId;
  #turn;
  #summary = createElement("summary");
  #list = createElement("div", { class: "step-list" });
  #renderSteps = createStepListRenderer(this.#list);
  #refresh = createRefresher(() => this.#loadSteps(), { onError: (text) => this.#showStatus(text) });

  element = createElement(
    "details",
    { class: "steps", hidden: true, ontoggle: this.#refresh },
    this.#summary,
    this.#list,
  );

  constructor(messageId) {
    this.#messageId = messageId;
  }

  update(turn) {
    if (turn === this.#turn) return;
    this.#turn = turn;
    const count = turn?.steps ?? 0;
    this.element.hidden = count === 0;
    renderIfChanged(
      this.#summary,
      count,
      () => count && interpolateCount(ngettext("%s step", "%s steps", count), count),
    );
    if (this.element.open) this.#refresh();
  }

  async #loadSteps() {
    if (!this.element.open) return;
    if (!this.#list.firstChild) this.#showStatus(gettext("Loading…"));
    this.#renderSteps(
      (await getJson("chat/steps", { id: this.#messageId, ticket: this.#turn?.ticket })).steps,
    );
  }

  #showStatus(text) {
    this.#list.replaceChildren(createElement("p", { class: "help" }, text));
  }
}
