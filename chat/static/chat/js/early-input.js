/**
 * Records a Send that comes before the modules have loaded, for `composer/composer.js` to process.
 * This is a classic script that blocks rendering, so it always runs before the composer is visible.
 */

window.earlyInput = { submittedTexts: [], controller: new AbortController() };

{
  const options = { signal: earlyInput.controller.signal };
  const getText = () => document.getElementById("text")?.value ?? "";

  const recordSubmission = (event) => {
    event.preventDefault();
    earlyInput.submittedTexts.push(getText());
    document.getElementById("send").ariaDisabled = "true";
  };
  const handleKeyDown = (event) => {
    const isPlainEnter =
      event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;
    if (isPlainEnter && event.target.id === "text") recordSubmission(event);
  };

  addEventListener("submit", (event) => event.target.id === "composer" && recordSubmission(event), options);
  addEventListener("keydown", handleKeyDown, options);
  addEventListener("beforeunload", (event) => getText() && event.preventDefault(), options);
}
