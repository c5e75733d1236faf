/** The Work group in the sidebar: the orchestrator, then the open tickets by state. */

import {
  reconcileChildren,
  getById,
  createElement,
  renderIfChanged,
  createIcon,
  KeyedCache,
} from "../lib/dom.js";
import { getCurrentView, buildLinkAttributes, setAriaCurrent, viewChanged } from "../view.js";
import { sortByState, TICKET_STATES, formatTicketName, ticketsChanged, ticketStore } from "./tickets.js";

const MAX_LISTED_TICKETS = 10;

const rows = new KeyedCache();

function renderGroup() {
  const visibleTickets = sortByState(
    ticketStore.tickets.filter(({ state }) => !TICKET_STATES[state].closed),
  ).slice(0, MAX_LISTED_TICKETS);
  const elements = visibleTickets.flatMap((ticket, index) =>
    ticket.state === visibleTickets[index - 1]?.state
      ? [renderEntry(ticket)]
      : [getStateHeading(ticket.state), renderEntry(ticket)],
  );
  rows.evictUnused();
  reconcileChildren(getById("ticket-list"), elements);
  getById("all-tickets").hidden = ticketStore.tickets.length === 0;
  if (ticketStore.orchestrator)
    getById("orchestrator-state").textContent = getOrchestratorLabel(ticketStore.orchestrator);
}

function getOrchestratorLabel({ on, assessing }) {
  if (!on) return gettext("Off");
  return assessing ? gettext("Assessing") : gettext("On");
}

function getStateHeading(state) {
  return rows.get(state, () => createElement("h3", {}, TICKET_STATES[state].label));
}

function renderEntry({ number, title, state }) {
  const link = rows.get(number, () =>
    createElement("a", { class: "entry", ...buildLinkAttributes({ ticket: number }) }),
  );
  const name = formatTicketName(number, title);
  renderIfChanged(link, [name, state], () => [
    createElement(
      "span",
      { class: `state ${TICKET_STATES[state].className}` },
      createIcon(TICKET_STATES[state].icon),
    ),
    createElement("bdi", { class: "name", title: name }, name),
  ]);
  setAriaCurrent(link, getCurrentView().ticket === number);
  return link;
}

ticketsChanged.listen(renderGroup);
viewChanged.listen(renderGroup);
