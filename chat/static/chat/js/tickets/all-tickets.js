/** The screen that lists every ticket, a page at a time. */

import { getJson } from "../lib/api.js";
import { getById, createElement, createListRenderer } from "../lib/dom.js";
import { createTimeElement } from "../lib/format.js";
import { renderPager, registerScreen } from "../screens.js";
import { onFrame } from "../lib/socket.js";
import { sortByState, TICKET_STATES, createTicketLink, renderTicketState } from "./tickets.js";

const renderTickets = createListRenderer(getById("every-ticket"), "number", (ticket) => [
  createElement("p", { class: "lead" }, createTicketLink(ticket), renderTicketState(ticket.state)),
  createElement(
    "p",
    { class: "facts" },
    createElement("bdi", {}, ticket.place),
    createTimeElement(ticket.updatedAt, { includeDate: true }),
  ),
]);

function renderScreen({ tickets, hasOlder }, { before }) {
  renderTickets(sortByState(tickets.filter(({ state }) => !(before && TICKET_STATES[state].active))));
  renderPager(getById("tickets-pager"), hasOlder && tickets.at(-1).number);
}

onFrame(
  "tickets",
  registerScreen("tickets", ({ before }) => getJson("tickets", { before }), renderScreen),
);
