// What htmx leaves to the page: confirming, copying, selecting rows, and showing failures.
"use strict";

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

function showFailure(message) {
  const toast = Object.assign(document.createElement("div"), { className: "toast error", textContent: message });
  document.getElementById("toasts").append(toast);
  setTimeout(() => toast.remove(), 8000);
}

function csrfHeaders() {
  return JSON.parse(document.body.getAttribute("hx-headers"));
}

function selectedRows(element) {
  return [...(element.closest("[data-selection]")?.querySelectorAll("tbody :checked") ?? [])];
}

on("htmx:confirm", "[hx-confirm]", (element, event) => {
  event.preventDefault();
  const names = selectedRows(element).map((box) => box.dataset.name);
  const shown = names.length > 5 ? [...names.slice(0, 4), `${names.length - 4} more`] : names;

  const dialog = document.getElementById("confirm");
  dialog.querySelector("h2").textContent = event.detail.question.replace(
    "{selected}",
    () => new Intl.ListFormat("en-GB").format(shown),
  );
  dialog.querySelector("p").textContent = element.dataset.consequence;
  dialog.querySelector(".danger").textContent = element.dataset.verb;
  dialog.returnValue = "";
  dialog.onclose = () => dialog.returnValue && event.detail.issueRequest(true);
  dialog.showModal();
});

on("click", "[data-copy]", async (button) => {
  const code = button.previousElementSibling;
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(code.textContent);
  } else {
    // Browsers offer the clipboard only over HTTPS and on loopback.
    getSelection().selectAllChildren(code);
    document.execCommand("copy");
  }
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
});

on("click", "[data-dismiss]", (button) => button.parentElement.remove());
on("click", "[data-print]", () => print());

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
});

on("change", "[data-select-all]", (all) => {
  for (const box of all.closest("table").querySelectorAll("tbody [type=checkbox]")) box.checked = all.checked;
});

on("htmx:afterRequest", ".when-selected", (bar) => {
  for (const box of bar.closest("[data-selection]").querySelectorAll(":checked")) box.checked = false;
});

on("htmx:afterRequest", "form[data-reset]", (form, event) => {
  if (event.detail.xhr.status === 200) form.reset();
});

// A control that acts on a change must go back to the truth if that was refused.
on("htmx:afterRequest", "form[data-refresh]", (form, event) => {
  if (event.detail.xhr.status !== 200) form.reset();
});

// A refused action answers with a toast, which htmx would drop for its status.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.xhr.status < 400 || detail.requestConfig.verb === "get") return;
  if (detail.serverResponse.includes("hx-swap-oob")) {
    Object.assign(detail, { shouldSwap: true, isError: false, swapOverride: "none" });
  } else {
    showFailure(`That did not work: Sandglass answered with status ${detail.xhr.status}.`);
  }
});

document.addEventListener("htmx:sendError", ({ detail }) => {
  if (detail.requestConfig.verb !== "get") showFailure("Sandglass did not answer. Check your connection and try again.");
});

// Errors and warnings stay until they are dismissed.
htmx.onLoad(() => {
  for (const toast of document.querySelectorAll(".toast:not(.error, .warning)")) setTimeout(() => toast.remove(), 5000);
});
