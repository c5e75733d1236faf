import { reconcileChildren, createElement, renderIfChanged, KeyedCache } from "../lib/dom.js";
import { getCurrentView } from "../view.js";
import { createTicketLink, formatTicketName } from "../tickets/tickets.js";
import { Footer } from "./footer.js";
import { StepList } from "./steps.js";

/** The turns of a message that was split: one for each ticket, with its own state, steps and buttons. */
export class SplitTurnList {
  element = createElement("div", { class: "parts" });
  #rows = new KeyedCache();

  update(message, getRelations) {
    const ticketFilter = message.turns && getCurrentView().ticket;
    const turns = (message.turns ?? []).filter(({ ticket }) => !ticketFilter || ticket === ticketFilter);
    const elements = turns.map((turn) => {
      const { element, name, steps, footer } = this.#rows.get(turn.ticket, () => createTurnRow(message.id));
      renderIfChanged(name, formatTicketName(turn.ticket), () => createTicketLink({ number: turn.ticket }));
      steps.update(turn);
      footer.update({ id: message.id, turn }, getRelations(message, turn));
      return element;
    });
    this.#rows.evictUnused();
    reconcileChildren(this.element, elements);
  }
}

function createTurnRow(messageId) {
  const [name, steps, footer] = [createElement("div"), new StepList(messageId), new Footer()];
  return {
    name,
    steps,
    footer,
    element: createElement("div", { class: "part" }, name, footer.element, steps.element),
  };
}
