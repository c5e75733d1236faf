/** A tag in a draft or an unsent message is `{id, name}`, or only `{name}` until its topic exists. */

import { areTopicsLoaded, findTopicByName, resolveTopic, isSameName } from "../topics.js";

/** Storage can also hold a tag as a plain name. */
export const parseReferences = (tags = []) =>
  tags.map((tag) => (tag.name === undefined ? { name: tag } : tag));

export const isDeleted = ({ id }) => Boolean(id) && areTopicsLoaded() && !resolveTopic(id);

/** Return `reference` with the current id and name of its topic, if that is known. */
export function refreshReference(reference) {
  const topic = reference.id ? resolveTopic(reference.id) : findTopicByName(reference.name);
  return topic ? { id: topic.id, name: topic.name } : reference;
}

export function isSameTag(first, second) {
  [first, second] = [first, second].map(refreshReference);
  return first.id || second.id ? first.id === second.id : isSameName(first.name, second.name);
}

/** Refresh each reference, and keep the first for each topic. */
export function normalizeReferences(references) {
  const isFirst = (reference, index) =>
    references.findIndex((other) => isSameTag(reference, other)) === index;
  return references.filter(isFirst).map(refreshReference);
}
