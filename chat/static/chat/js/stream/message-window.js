import { getJson } from "../lib/api.js";
import { createSignal } from "../lib/signal.js";
import { addMissingTopics } from "../topics.js";
import { isInView, getViewFilter } from "../view.js";

const MAX_LOADED_MESSAGES = 300;

/** A contiguous range of one view's messages, oldest first, which can be extended at either end. */
class MessageWindow {
  changed = createSignal();
  view = null;
  messages = [];
  hasOlder = false;
  hasNewer = false;
  #request = null;

  get isLoading() {
    return this.#request !== null;
  }

  findMessage(id) {
    return this.messages.find((message) => message.id === id);
  }

  /** Replace the range with the newest page of `view`, or with the pages around `view.message`. */
  open(view) {
    const request = view.message ? fetchPagesAround(view, view.message) : fetchPage(view);
    return this.#load(request, ({ messages, hasOlder, hasNewer }) => {
      Object.assign(this, { view, messages, hasOlder, hasNewer });
    });
  }

  close() {
    this.#request = null;
    Object.assign(this, { view: null, messages: [], hasOlder: false, hasNewer: false });
    this.changed.emit();
  }

  loadOlder() {
    return this.#extend("before", 0, (page) => {
      this.messages.unshift(...page.messages);
      this.hasOlder = page.hasOlder;
    });
  }

  loadNewer() {
    return this.#extend("after", -1, (page) => {
      this.messages.push(...page.messages);
      this.hasNewer = page.hasNewer;
    });
  }

  /** Apply a new or changed `message`: insert it, replace it, or remove it if it has left the view. */
  applyMessage(message) {
    this.#request?.bufferedMessages.push(message);
    const existingMessage = this.findMessage(message.id);
    if (!this.view || existingMessage?.revision >= message.revision) return;
    const shouldInclude = isInView(this.view, message) && (existingMessage || this.#coversSeq(message.seq));
    if (!existingMessage && !shouldInclude) return;
    this.messages = this.messages.filter((other) => other !== existingMessage);
    if (shouldInclude)
      this.messages.splice(this.messages.findLastIndex(({ seq }) => seq < message.seq) + 1, 0, message);
    this.changed.emit();
  }

  /** Evict the messages furthest from the message `id`, or the oldest messages if `id` is not loaded. */
  trimAround(id) {
    const excessCount = this.messages.length - MAX_LOADED_MESSAGES;
    if (excessCount <= 0) return;
    const index = this.messages.indexOf(this.findMessage(id));
    const start =
      index < 0 ? excessCount : Math.min(Math.max(index - MAX_LOADED_MESSAGES / 2, 0), excessCount);
    this.messages = this.messages.slice(start, start + MAX_LOADED_MESSAGES);
    this.hasOlder ||= start > 0;
    this.hasNewer ||= start < excessCount;
  }

  #coversSeq(seq) {
    return (
      (!this.hasOlder || seq > this.messages[0]?.seq) && (!this.hasNewer || seq < this.messages.at(-1)?.seq)
    );
  }

  #extend(direction, edgeIndex, mergePage) {
    const edgeId = this.messages.at(edgeIndex)?.id;
    if (!edgeId) return this.open({ ...this.view, message: null });
    // If the message at `edgeIndex` changes during the request, the page would leave a gap or an overlap.
    const request = fetchPage(this.view, { [direction]: edgeId });
    return this.#load(request, (page) => this.messages.at(edgeIndex)?.id === edgeId && mergePage(page));
  }

  /** Return the page, or `null` if a later request has superseded this request. */
  async #load(pagePromise, applyPage) {
    const request = (this.#request = { bufferedMessages: [] });
    const [outcome] = await Promise.allSettled([pagePromise]);
    if (this.#request !== request) return null;
    this.#request = null;
    if (outcome.reason) throw outcome.reason;
    addMissingTopics(outcome.value.topics);
    applyPage(outcome.value);
    request.bufferedMessages.forEach((message) => this.applyMessage(message));
    this.changed.emit();
    return outcome.value;
  }
}

export const messageWindow = new MessageWindow();

export const fetchPage = (view, params) => getJson("chat", { ...getViewFilter(view), ...params });

/** Fetch and join the page that ends with the message `id` and the page that follows it. */
async function fetchPagesAround(view, id, limit) {
  const newerPage = await fetchPage(view, { after: id, limit });
  const { messages, hasOlder } = await fetchPage(view, { before: newerPage.messages[0]?.id, limit });
  return { ...newerPage, messages: [...messages, ...newerPage.messages], hasOlder };
}

export async function fetchMessage(id) {
  return (await fetchPagesAround({}, id, 1)).messages.find((message) => message.id === id);
}
