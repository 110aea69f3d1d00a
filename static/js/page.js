// What htmx leaves to the page: confirming, copying, selecting rows, and toasts.
"use strict";

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

// `message` is text or a node. It stays until it is dismissed.
function showFailure(message) {
  const toast = document.getElementById("failure").content.firstElementChild.cloneNode(true);
  toast.querySelector("span").append(message);
  document.getElementById("toasts").append(toast);
  return toast;
}

// Signing in again in another tab changes the token, so it is read each time.
function csrfToken() {
  const prefix = `${document.body.dataset.csrfCookie}=`;
  const cookie = document.cookie.split("; ").find((each) => each.startsWith(prefix));
  return cookie?.slice(prefix.length) ?? document.body.dataset.csrfToken;
}

function csrfHeaders() {
  return { "X-CSRFToken": csrfToken() };
}

function selectedRows(element) {
  return [...(element.closest("[data-selection]")?.querySelectorAll("tbody :checked") ?? [])];
}

function listOfNames(names) {
  const shown = names.length > 5 ? [...names.slice(0, 4), `${names.length - 4} more`] : names;
  return new Intl.ListFormat("en-GB").format(shown);
}

// The page does not refresh while the dialog is open, so what was asked about is what the answer applies to.
function askToConfirm(question, consequence, verb) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("h2").textContent = question;
  dialog.querySelector("p").textContent = consequence;
  dialog.querySelector(".danger").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(Boolean(dialog.returnValue))));
}

on("htmx:confirm", "[hx-confirm]", async (element, event) => {
  event.preventDefault();
  const names = selectedRows(element).map((box) => box.dataset.name);
  const question = event.detail.question.replace("{selected}", () => listOfNames(names));

  const { consequence, verb } = element.dataset;
  if (await askToConfirm(question, consequence, verb)) event.detail.issueRequest(true);
  else htmx.trigger(document.body, "changed");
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

// "Select all" shows whether all rows are selected, also after rows have come or gone.
function showSelection() {
  for (const all of document.querySelectorAll("[data-select-all]")) {
    const [ticked, boxes] = [selectedRows(all).length, all.closest("table").querySelectorAll("tbody [type=checkbox]").length];
    all.checked = ticked > 0 && ticked === boxes;
    all.indeterminate = ticked > 0 && ticked < boxes;
  }
}

document.addEventListener("change", showSelection);
document.addEventListener("htmx:afterSettle", showSelection);

on("htmx:afterRequest", ".when-selected", (bar) => {
  for (const box of bar.closest("[data-selection]").querySelectorAll(":checked")) box.checked = false;
});

// Errors and warnings stay until they are dismissed.
htmx.onLoad(() => {
  for (const toast of document.querySelectorAll(".toast:not(.error, .warning)")) setTimeout(() => toast.remove(), 5000);
});
