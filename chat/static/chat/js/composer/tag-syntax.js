/** Finds the `@name` that is being typed. A saved name can hold spaces, punctuation and `@`. */

import { findTopics, hasTopicWithPrefix, isSameName } from "../topics.js";

const MAX_LOOKBEHIND_LENGTH = 100;
const TAG_START = /(?<![\w@])@/g;
const FIRST_WORD = /^@\S+[^\S\n]/;
const SPACE = /[^\S\n]/;

/** Return the text between an `@` and the caret, or `undefined` if the caret is not in a name. */
export function findNameAtCaret({ value, selectionStart, selectionEnd }) {
  if (selectionStart !== selectionEnd) return undefined;
  const text = value.slice(Math.max(selectionStart - MAX_LOOKBEHIND_LENGTH, 0), selectionStart);
  const candidates = [...text.matchAll(TAG_START)].map(({ index }) => text.slice(index + 1));
  return candidates.find((name) => !/[\s@]/.test(name) || hasTopicWithPrefix(name));
}

/** Return the leading `@name` and its space, unless the text can still become a longer topic name. */
export function findLeadingTag({ value, selectionStart }) {
  if (!value.startsWith("@") || hasTopicWithPrefix(value.slice(1, selectionStart))) return undefined;
  const lengths = findTopics()
    .filter(({ name }) => name.includes(" ") && isSameName(name, value.slice(1, name.length + 1)))
    .map(({ name }) => name.length + 1);
  if (!lengths.length) return value.match(FIRST_WORD)?.[0];
  const end = Math.max(...lengths);
  return SPACE.test(value.charAt(end)) ? value.slice(0, end + 1) : undefined;
}
