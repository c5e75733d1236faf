/** Formats numbers, times and excerpts for display. */

import { createElement } from "./dom.js";
import { locale } from "../page.js";

const MAX_EXCERPT_LENGTH = 200;

const timeFormat = new Intl.DateTimeFormat(locale, { timeStyle: "short" });
const dateTimeFormat = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
const fullDateTimeFormat = new Intl.DateTimeFormat(locale, { dateStyle: "full", timeStyle: "medium" });

export const formatNumber = new Intl.NumberFormat(locale).format;

/** Insert the formatted `count` into a `template` from `ngettext`. */
export const interpolateCount = (template, count) => interpolate(template, [formatNumber(count)]);

/** Return the start of a message on one line. A user's text is not Markdown, so no markup is stripped. */
export function getExcerpt({ role, text }, maxLength = MAX_EXCERPT_LENGTH) {
  const plainText = role === "user" ? text : text.replace(/`{3}\w*|`|\*\*/g, "");
  return plainText.replace(/\s+/g, " ").trim().slice(0, maxLength);
}

export function createTimeElement(timestamp, { includeDate = false } = {}) {
  const date = new Date(timestamp);
  const label = (includeDate ? dateTimeFormat : timeFormat).format(date);
  return createElement("time", { datetime: timestamp, title: fullDateTimeFormat.format(date) }, label);
}
