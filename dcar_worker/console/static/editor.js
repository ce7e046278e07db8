// Shows the text's size, saves on Ctrl+S, and warns before unsaved text is left behind.

/** @param {HTMLFormElement} form */
function assist(form) {
  const text = /** @type {HTMLTextAreaElement} */ (form.querySelector("textarea"));
  const size = /** @type {HTMLElement} */ (form.querySelector("#size"));
  const limit = Number(form.dataset.maxBytes);
  let saving = false;

  function measure() {
    const bytes = new TextEncoder().encode(text.value).length;
    size.textContent = `${bytes.toLocaleString("en")} / ${limit.toLocaleString("en")} B`;
    text.setCustomValidity(bytes > limit ? (size.dataset.tooLarge ?? "") : "");
  }

  measure();
  text.addEventListener("input", measure);
  form.addEventListener("submit", (event) => {
    if (saving) event.preventDefault(); // a second save would conflict with the first
    saving = true;
  });
  addEventListener("pageshow", () => (saving = false));
  addEventListener("keydown", (event) => {
    if (event.key === "s" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      form.requestSubmit();
    }
  });
  addEventListener("beforeunload", (event) => {
    const unsaved = text.value !== text.defaultValue || "unsaved" in form.dataset;
    if (unsaved && !saving) event.preventDefault();
  });
}

const form = document.getElementById("editor");
if (form instanceof HTMLFormElement) assist(form);
