// Conveniences only: every page works without them.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// A chart is one stop for the Tab key, and the arrow keys move within it.
for (const chart of all(".chart")) {
  const periods = all(".period", chart);
  const makeStop = (stop) => periods.forEach((period) => (period.tabIndex = period === stop ? 0 : -1));
  makeStop(periods.at(-1));
  chart.addEventListener("keydown", (event) => {
    const at = periods.indexOf(document.activeElement);
    const next = periods[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: periods.length - 1 }[event.key]];
    if (!next || event.altKey || event.metaKey) return;
    event.preventDefault();
    makeStop(next);
    next.focus();
  });

  // A finger cannot hover, so its first tap shows the values and its second follows the link.
  let tapped;
  chart.addEventListener("click", (event) => {
    const period = event.target.closest(".period");
    if (event.pointerType !== "touch" || !period || period === tapped) return;
    event.preventDefault();
    tapped = period;
    period.focus();
  });
}

for (const button of all("[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // a page without HTTPS has no clipboard
    }
  });
}

// A reload leads to the list without sending the form again, and going back shows no secret.
for (const secret of all("[data-shown-once]")) {
  history.replaceState(null, "", secret.dataset.shownOnce);
  addEventListener("pagehide", () => secret.remove());
}

// A double click would send a form twice, and the answer with the secret would be lost.
for (const form of all("form[method=post]")) {
  const disable = (disabled) => all("button", form).forEach((button) => (button.disabled = disabled));
  form.addEventListener("submit", () => disable(true));
  addEventListener("pageshow", () => disable(false));
}

const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
for (const zone of new Set([ownZone, "UTC", ...Intl.supportedValuesOf("timeZone")])) {
  document.getElementById("zones")?.append(new Option("", zone));
}

for (const menu of all("details.menu")) {
  addEventListener("click", (event) => (menu.open &&= menu.contains(event.target)));
  menu.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    menu.open = false;
    menu.querySelector("summary").focus();
  });
}
