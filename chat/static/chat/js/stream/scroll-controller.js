import { GUARDED_BUTTONS, recordScroll } from "../press-guard.js";

const AT_END_PX = 4;
const NEAR_END_PX = 60;
const PREFETCH_DISTANCE_PX = 600;

/** Keeps the stream's scroll position stable across updates, or follows the end while scrolled to the end. */
export class ScrollController {
  isFollowing = true;
  #scroller;
  #content;
  #lastScrollTop = 0;
  #pinnedButton = null;

  constructor(scroller, content, onViewportChange) {
    this.#scroller = scroller;
    this.#content = content;
    scroller.addEventListener("scroll", () => {
      this.#updateFollowing();
      onViewportChange();
    });
    // Expanding a `details` element stops following, so that its content is not scrolled out of view.
    scroller.addEventListener("click", ({ target }) => {
      if (target.closest("details:not([open]) > summary")) this.isFollowing = false;
    });
    // A guarded button ignores presses while it moves, so using its message suspends following.
    for (const type of ["pointerdown", "focusin"]) {
      content.addEventListener(type, ({ target }) => {
        this.#pinnedButton = target.closest("article")?.querySelector(GUARDED_BUTTONS);
      });
    }
    const resizeObserver = new ResizeObserver(() => {
      this.#updateFollowing();
      if (this.#isScrollingToEnd) this.scrollToEnd();
      onViewportChange();
    });
    resizeObserver.observe(scroller);
    resizeObserver.observe(content);
  }

  get isNearTop() {
    return this.#scroller.scrollTop < PREFETCH_DISTANCE_PX;
  }

  get isNearBottom() {
    return this.#distanceToEnd < PREFETCH_DISTANCE_PX;
  }

  get isAwayFromEnd() {
    return !this.#isScrollingToEnd && this.#distanceToEnd > NEAR_END_PX;
  }

  /** The elements of the visible messages, from the top. */
  get visibleElements() {
    const { top, bottom } = this.#scroller.getBoundingClientRect();
    return [...this.#content.querySelectorAll(":scope > article")].filter((element) => {
      const rect = element.getBoundingClientRect();
      return rect.bottom > top && rect.top < bottom;
    });
  }

  scrollToEnd() {
    this.isFollowing = true;
    this.#pinnedButton = null;
    this.#scrollTo(this.#scroller.scrollHeight);
  }

  scrollToMessage(element) {
    this.isFollowing = false;
    element.scrollIntoView({
      block: element.offsetHeight < this.#scroller.clientHeight ? "center" : "start",
    });
    this.#recordOwnScroll();
  }

  /** Call `updateDom` with the anchor element, then restore that element's position in the viewport. */
  preservePosition(updateDom, { mayFollow }) {
    this.#updateFollowing();
    this.isFollowing &&= mayFollow;
    const anchors = this.#isScrollingToEnd ? [] : this.#findAnchors();
    updateDom(anchors[0]?.element);
    if (this.#isScrollingToEnd) return this.scrollToEnd();
    const { element, top } = anchors.find(({ element }) => element.isConnected) ?? {};
    const offset = element ? element.getBoundingClientRect().top - top : 0;
    if (offset) this.#scrollTo(this.#scroller.scrollTop + offset);
  }

  get #isScrollingToEnd() {
    return this.isFollowing && !this.#pinnedButton?.isConnected;
  }

  get #distanceToEnd() {
    return this.#scroller.scrollHeight - this.#scroller.scrollTop - this.#scroller.clientHeight;
  }

  /** Any upward scroll stops following. Otherwise a fast reply would keep scrolling back to the end. */
  #updateFollowing() {
    const scrollDelta = this.#scroller.scrollTop - this.#lastScrollTop;
    this.#lastScrollTop += scrollDelta;
    if (scrollDelta > 0 && this.#distanceToEnd <= AT_END_PX) this.#pinnedButton = null;
    if (this.#distanceToEnd <= (scrollDelta > 0 ? NEAR_END_PX : AT_END_PX)) this.isFollowing = true;
    else if (scrollDelta < 0) this.isFollowing = false;
  }

  #scrollTo(top) {
    this.#scroller.scrollTop = top;
    this.#recordOwnScroll();
  }

  #recordOwnScroll() {
    if (this.#lastScrollTop !== this.#scroller.scrollTop) recordScroll();
    this.#lastScrollTop = this.#scroller.scrollTop;
  }

  /** Return the scroll anchors: the message of `#pinnedButton`, then by distance from the viewport centre. */
  #findAnchors() {
    const viewport = this.#scroller.getBoundingClientRect();
    const centerY = viewport.top + viewport.height / 2;
    return [...this.#content.querySelectorAll(":scope > article")]
      .map((element) => {
        const { top, bottom } = element.getBoundingClientRect();
        const isPinned = element.contains(this.#pinnedButton ?? null);
        return { element, top, isPinned, distance: Math.max(top - centerY, centerY - bottom, 0) };
      })
      .filter(({ distance }) => distance < viewport.height)
      .sort((first, second) => second.isPinned - first.isPinned || first.distance - second.distance);
  }
}
