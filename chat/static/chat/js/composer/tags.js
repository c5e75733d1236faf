import { postJson } from "../lib/api.js";
import { createChip } from "../controls.js";
import { renderIfChanged } from "../lib/dom.js";
import { coalesceCalls } from "../lib/timing.js";
import { showToast } from "../toast.js";
import { areTopicsLoaded, hasName, resolveTopic, isSameName } from "../topics.js";
import { getCurrentView } from "../view.js";
import { isDeleted, isSameTag, normalizeReferences } from "./tag-references.js";
import { findLeadingTag } from "./tag-syntax.js";

const DEBOUNCE_MS = 200;
const DEBOUNCE_IN_NAME_MS = 900;
const PLACEHOLDER_TEXT = "x";

const parseTags = (text, context) => postJson("chat/parse", { text, ...context });
const toReferences = (names) => names.map((name) => ({ name }));

/**
 * The tag chips above the text field. Only the server parses tags, so this class calls `chat/parse`.
 *
 * A leading tag is moved out of the text. An inline tag stays, because it may be part of the sentence.
 */
export class ComposerTags {
  selectedTags = [];
  isComposing = false;
  #quotedMessage = null;
  #inlineTagNames = [];
  #prediction;
  #field;
  #element;
  #onChange;
  #debounceTimer;
  #rejectedPrefix;
  // While offline there are no chips. The server parses the tags when it receives the message.
  #scheduleExtraction = coalesceCalls(() => this.#extractLeadingTag().catch(() => {}));
  #schedulePrediction = coalesceCalls(() => this.#fetchPrediction().catch(() => {}));

  constructor(field, element, onChange) {
    this.#field = field;
    this.#element = element;
    this.#onChange = onChange;
    field.addEventListener("compositionstart", () => (this.isComposing = true));
    field.addEventListener("compositionend", () => {
      this.isComposing = false;
      this.handleTextChanged();
      onChange();
    });
  }

  /**
   * The tags to send with the text. The view's topic comes first, because the first tag selects the session.
   * A reply omits that topic, because it would override the session of the quoted message.
   */
  get references() {
    const id = !this.#quotedMessage && getCurrentView().topic;
    return normalizeReferences([...(id ? [{ id, name: "" }] : []), ...this.selectedTags]);
  }

  /** Show the tags of a draft. Does not call `onChange`. */
  showDraft({ tags, quoted }) {
    this.selectedTags = tags;
    this.#quotedMessage = quoted;
    this.refresh();
  }

  setSelectedTags(references) {
    this.selectedTags = normalizeReferences(references);
    this.refresh();
    this.#onChange();
  }

  handleTextChanged({ isInsideName = false } = {}) {
    this.#scheduleExtraction();
    this.refresh(isInsideName ? DEBOUNCE_IN_NAME_MS : DEBOUNCE_MS);
  }

  /** Render now, and fetch a prediction after `delayMs` if the server's result can differ. */
  refresh(delayMs = DEBOUNCE_MS) {
    clearTimeout(this.#debounceTimer);
    if (!this.#field.value.includes("@")) this.#inlineTagNames = [];
    if (this.#needsPrediction) this.#debounceTimer = setTimeout(this.#schedulePrediction, delayMs);
    else this.#prediction = null;
    this.render();
  }

  /** Unlike `refresh`, this does not postpone the request, so a busy feed cannot starve it. */
  handleTopicsChanged() {
    this.#rejectedPrefix = null;
    if (this.#needsPrediction) this.#schedulePrediction();
    this.render();
  }

  render() {
    const viewTopicId = !this.#quotedMessage && getCurrentView().topic;
    const chips = this.#getDisplayedTags().map((tag) => {
      const isTyped =
        this.selectedTags.some((other) => isSameTag(tag, other)) || hasName(this.#inlineTagNames, tag.name);
      return { tag, deleted: isDeleted(tag), isRemovable: isTyped && tag.id !== viewTopicId };
    });
    renderIfChanged(this.#element, chips, () =>
      chips.map(({ tag, deleted, isRemovable }) =>
        createChip(tag.name, isRemovable && (() => this.#removeTag(tag)), { deleted }),
      ),
    );
  }

  /** Return the server's prediction if it is current, or else a local estimate. */
  #getDisplayedTags() {
    const inheritedTags = (this.#quotedMessage?.topicIds ?? []).filter(resolveTopic).map((id) => ({ id }));
    const tags =
      this.#prediction?.inputs === this.#serializeInputs()
        ? [...this.selectedTags.filter(isDeleted), ...toReferences(this.#prediction.topicNames)]
        : [...inheritedTags, ...this.references, ...toReferences(this.#inlineTagNames)];
    return normalizeReferences(tags).filter((tag) => tag.name || isDeleted(tag));
  }

  get #needsPrediction() {
    return Boolean(this.#quotedMessage) || this.#field.value.includes("@");
  }

  get #context() {
    return { tags: this.references, replyTo: this.#quotedMessage?.id };
  }

  #serializeInputs() {
    return JSON.stringify([this.#context, this.#inlineTagNames]);
  }

  #findExtractableTag() {
    return areTopicsLoaded() && !this.isComposing && findLeadingTag(this.#field);
  }

  async #extractLeadingTag() {
    const prefix = this.#findExtractableTag();
    if (!prefix || prefix === this.#rejectedPrefix) return;
    const { text, topicNames } = await parseTags(prefix + PLACEHOLDER_TEXT);
    if (text !== PLACEHOLDER_TEXT) {
      this.#rejectedPrefix = prefix;
      return;
    }
    // During the request, the user may have moved the caret into `prefix` or started an IME composition.
    if (this.#findExtractableTag() !== prefix || this.#field.selectionStart < prefix.length) return;
    this.#field.setRangeText("", 0, prefix.length, "preserve");
    this.#inlineTagNames = this.#inlineTagNames.filter((name) => !hasName(topicNames, name));
    this.setSelectedTags([...this.selectedTags, ...toReferences(topicNames)]);
    this.handleTextChanged({ isInsideName: true });
  }

  async #fetchPrediction() {
    const [text, context] = [this.#field.value, this.#context];
    // If the server rejects `replyTo`, parse without it, so that the inline tags still get their chips.
    const { tags, topicNames } = await parseTags(text, context).catch(() =>
      parseTags(text, { tags: context.tags }),
    );
    if (!this.#field.value.startsWith(text)) return;
    this.#inlineTagNames = tags;
    this.#prediction = { inputs: JSON.stringify([context, tags]), topicNames };
    this.render();
  }

  async #removeTag(tag) {
    this.#field.focus();
    this.setSelectedTags(this.selectedTags.filter((other) => !isSameTag(other, tag)));
    if (hasName(this.#inlineTagNames, tag.name))
      await this.#removeInlineTag(tag.name).catch((error) => showToast(error.message));
  }

  /** Remove the `@` from each `@name` that is a tag. To find those, parse with each name set to its index. */
  async #removeInlineTag(name) {
    const text = this.#field.value;
    let markedText = text;
    for (const { index } of [...text.matchAll(/@/g)].reverse()) {
      const end = index + 1 + name.length;
      if (isSameName(text.slice(index + 1, end), name))
        markedText = `${markedText.slice(0, index)}@${index}_${markedText.slice(end)}`;
    }
    const { tags } = await parseTags(markedText);
    if (this.isComposing || !this.#field.value.startsWith(text)) return;
    for (const tag of tags.reverse()) {
      const index = Number(tag.match(/^(\d+)_$/)?.[1]);
      if (text[index] === "@") this.#field.setRangeText("", index, index + 1, "preserve");
    }
    this.#onChange();
    await this.#fetchPrediction();
  }
}
