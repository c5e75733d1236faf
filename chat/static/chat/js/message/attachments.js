import { createElement, createIcon } from "../lib/dom.js";
import { locale } from "../page.js";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const SIZE_UNITS = ["byte", "kilobyte", "megabyte"];

export function renderAttachments(files) {
  return files.map(({ name, size, type, url }) =>
    createElement(
      url ? "a" : "span",
      { class: "file", ...(url && { href: url, download: name }) },
      IMAGE_TYPES.includes(type) && createElement("img", { src: url, alt: "", loading: "lazy" }),
      renderFileLabel({ name, size }),
    ),
  );
}

export function renderFileLabel({ name, size }) {
  return createElement(
    "span",
    {},
    createIcon("file"),
    createElement("bdi", {}, name),
    createElement("small", {}, formatFileSize(size)),
  );
}

function formatFileSize(bytes) {
  const exponent = Math.max(
    SIZE_UNITS.findLastIndex((_, index) => bytes >= 1000 ** index),
    0,
  );
  const formatOptions = {
    style: "unit",
    unit: SIZE_UNITS[exponent],
    unitDisplay: exponent ? "short" : "long",
    maximumFractionDigits: 1,
  };
  return (bytes / 1000 ** exponent).toLocaleString(locale, formatOptions);
}
