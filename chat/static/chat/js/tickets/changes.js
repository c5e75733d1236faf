/** What a ticket's worker has changed: its diff, file by file, its merges, and its output outside git. */

import { getJson } from "../lib/api.js";
import { getById, createElement, renderIfChanged, createListRenderer } from "../lib/dom.js";
import { createTimeElement } from "../lib/format.js";
import { renderAttachments } from "../message/attachments.js";
import { registerScreen } from "../screens.js";
import { viewChanged } from "../view.js";
import { reviewState, ticketReloaded } from "./ticket.js";

const MAX_EXPANDED_LINES = 1500;
const DIFF_COOLDOWN_MS = 500;
const LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };
const SHORT_COMMIT_LENGTH = 7;

let selectedMergeId = null;

const renderFiles = createListRenderer(
  getById("changed-files"),
  "path",
  ({ path, added, removed, lines, open }) => {
    const name = createElement("code", {}, path);
    if (!lines.length) return createElement("p", {}, name);
    const counts = [
      createElement("span", { class: "added" }, `+${added}`),
      createElement("span", { class: "removed" }, `−${removed}`),
    ];
    const body = createElement("pre", { tabindex: "0" });
    const ontoggle = () => body.firstChild || body.append(createElement("div", {}, lines.map(renderLine)));
    const file = createElement("details", { ontoggle }, createElement("summary", {}, name, counts), body);
    file.open = open;
    return file;
  },
);

const renderLine = (line) => createElement("div", { class: LINE_CLASSES[line[0]] ?? "" }, line || " ");

/** Return each file's hunk lines, in file order. A file whose type changed has two sections in `patch`. */
function splitPatchByFile(patch) {
  const sections = new Map();
  for (const section of patch.split(/(?<=^|\n)diff --git /).slice(1)) {
    const [heading, ...lines] = section.replace(/\n$/, "").split("\n");
    const start = lines.findIndex((line) => line.startsWith("@@"));
    sections.set(heading, (sections.get(heading) ?? []).concat(start < 0 ? [] : lines.slice(start)));
  }
  return [...sections.values()];
}

function renderMerges(displayedMergeId) {
  const renderMerge = ({ id, commit, branch, at }) => {
    const onclick = () => {
      selectedMergeId = id === selectedMergeId ? null : id;
      refreshScreen();
    };
    const label = interpolate(gettext("Merged into %s"), [branch || "HEAD"]);
    return createElement(
      "button",
      { type: "button", class: "quiet", "aria-pressed": String(id === displayedMergeId), onclick },
      createElement("bdi", {}, label),
      createElement("code", {}, commit.slice(0, SHORT_COMMIT_LENGTH)),
      createTimeElement(at, { includeDate: true }),
    );
  };
  renderIfChanged(getById("ticket-merges"), [reviewState.merges, displayedMergeId], () =>
    reviewState.merges.map(renderMerge),
  );
}

function renderOutput(output) {
  getById("ticket-output").hidden = output.length === 0;
  renderIfChanged(getById("output-files"), output, () =>
    [...new Set(output.map(({ keptIn }) => keptIn))].map((directory) => {
      const files = output.filter(({ keptIn }) => keptIn === directory);
      return [
        directory && createElement("p", { class: "help" }, interpolate(gettext("Kept in %s"), [directory])),
        createElement(
          "div",
          { class: "files" },
          renderAttachments(files.map((file) => ({ ...file, name: file.path }))),
        ),
      ];
    }),
  );
}

function renderScreen({ files: allFiles, patch, output, truncated, tree, merge }) {
  reviewState.tree = tree;
  renderMerges(merge);
  renderOutput(output);
  // Without a repository there is no patch, and every file is listed as output.
  const files = patch ? allFiles : [];
  const hunks = splitPatchByFile(patch);
  let remainingLineCount = MAX_EXPANDED_LINES;
  renderFiles(
    files.map((file, index) => {
      const lines = hunks[index] ?? [];
      const open = lines.length <= remainingLineCount;
      if (open) remainingLineCount -= lines.length;
      return { ...file, lines, open };
    }),
  );
  getById("changes-truncated").hidden = !truncated;
}

const fetchDiff = ({ ticket }) => getJson("tickets/diff", { number: ticket, merge: selectedMergeId });
viewChanged.listen(() => (selectedMergeId = null));
const refreshScreen = registerScreen("changes", fetchDiff, renderScreen, { cooldownMs: DIFF_COOLDOWN_MS });
ticketReloaded.listen(refreshScreen);
