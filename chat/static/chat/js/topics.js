/** The client-side cache of all topics. */

import { createSignal } from "./lib/signal.js";

const topics = new Map();
let isLoaded = false;

export const topicsChanged = createSignal();

/** Emitted when the complete list has loaded. A topic that is absent from it was merged or deleted. */
export const topicsReplaced = createSignal();

export const areTopicsLoaded = () => isLoaded;

export const getTopicById = (id) => topics.get(id);

/** Return the topic with `id`, or the topic that it was merged into. */
export const resolveTopic = (id) =>
  topics.get(id) ?? [...topics.values()].find(({ mergedIds }) => mergedIds.includes(id));

export const getTopicCount = () => topics.size;

export function replaceTopics(newTopics) {
  topics.clear();
  newTopics.forEach((topic) => topics.set(topic.id, topic));
  isLoaded = true;
  topicsReplaced.emit();
  topicsChanged.emit();
}

export function updateTopic(topic) {
  topics.set(topic.id, topic);
  topicsChanged.emit();
}

/** A response can include a topic before the socket does. A cached topic may be newer, so it is kept. */
export function addMissingTopics(newTopics) {
  newTopics.filter((topic) => !topics.has(topic.id)).forEach(updateTopic);
}

export const getMessageTopics = (message) => message.tags.map(getTopicById).filter(Boolean);

/** An approximation, for searching and for deduplicating chips. The server decides which names are equal. */
const normalizeName = (name) => name.normalize("NFKC").toLowerCase();

export const isSameName = (first, second) => normalizeName(first) === normalizeName(second);

export const hasName = (names, name) => names.some((other) => isSameName(other, name));

export const findTopicByName = (name) => [...topics.values()].find((topic) => isSameName(topic.name, name));

export function hasTopicWithPrefix(text) {
  const prefix = normalizeName(text);
  return [...topics.values()].some(({ name }) => normalizeName(name).startsWith(prefix));
}

/** Return the topics whose name contains `text`: exact, prefix, then other matches, each newest first. */
export function findTopics(text = "") {
  const query = normalizeName(text);
  const topicsByRank = [[], [], []];
  for (const topic of topics.values()) {
    const name = normalizeName(topic.name);
    if (name.includes(query)) topicsByRank[name === query ? 0 : name.startsWith(query) ? 1 : 2].push(topic);
  }
  const compareByRecency = (first, second) => Date.parse(second.updatedAt) - Date.parse(first.updatedAt);
  return topicsByRank.flatMap((rankTopics) => rankTopics.sort(compareByRecency));
}
