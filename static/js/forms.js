// Sends each form and button once, shows errors in place, and keeps what was typed. A form may have:
//   data-reset    to be emptied after a success;
//   data-unsaved  to have the browser ask before leaving the page with edits in it.
// An element with data-preview posts its form only to show a preview, so it may do that at any time.
"use strict";

const NO_ANSWER = "Sandglass did not answer. Check your connection and try again.";

const editedForms = new WeakSet();
const underWay = new WeakSet();
const submissionKeys = new WeakMap();
// The errors of each form or button that were shown as toasts. They go when it is sent again.
const errorToasts = new WeakMap();

function isEdited(form) {
  return editedForms.has(form);
}

function hasEditedForm(selector = "form") {
  return [...document.querySelectorAll(selector)].some(isEdited);
}

// crypto.randomUUID exists only over HTTPS and on loopback.
function randomHex(bytes) {
  return [...crypto.getRandomValues(new Uint8Array(bytes))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.getAttribute("method") === "post") editedForms.add(target.form);
  followConditions();
});

addEventListener("beforeunload", (event) => hasEditedForm("form[data-unsaved]") && event.preventDefault());

// Shows each `data-when` element only while the field that it names has the value that it names.
function followConditions() {
  for (const element of document.querySelectorAll("form [data-when]")) {
    const [name, wanted] = JSON.parse(element.dataset.when);
    const value = new FormData(element.closest("form")).get(name) ?? "";
    element.hidden = (typeof wanted === "boolean" ? Boolean(value) : value) !== wanted;
  }
}

document.addEventListener("htmx:afterSettle", followConditions);
followConditions();

// Adds words to the field's box, each on a line, unless they are there already.
on("click", "[data-add-lines]", (button) => {
  const box = button.closest(".field").querySelector("textarea");
  box.value = [...new Set(`${box.value} ${button.dataset.addLines}`.trim().split(/\s+/))].join("\n");
  box.scrollTop = box.scrollHeight;
  box.dispatchEvent(new Event("input", { bubbles: true }));
});

// Sending once

// The second click of a double click. The first may have been answered already, and the button may mean something else.
document.addEventListener(
  "click",
  (event) => {
    const button = event.target.closest?.("button");
    if (event.detail > 1 && (button?.matches("[hx-post]") || (button?.form && button.type === "submit"))) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);

// A form that htmx does not send.
on("submit", "form[method=post]:not([hx-post])", (form, event) => {
  if (underWay.has(form)) event.preventDefault();
  underWay.add(form);
  editedForms.delete(form);
  form.elements.csrfmiddlewaretoken.value = csrfToken();
});

// Back returns to a page as it was left.
addEventListener("pageshow", () => [...document.forms].forEach((form) => underWay.delete(form)));

// htmx would queue a second request behind the first.
document.addEventListener(
  "htmx:confirm",
  (event) => {
    if (event.detail.verb !== "post" || !underWay.has(event.target)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

// The key lasts until a success, so the server recognises a retry whose first answer was lost.
document.addEventListener("htmx:configRequest", ({ target, detail }) => {
  if (detail.verb !== "post") return;
  if (!submissionKeys.has(target)) submissionKeys.set(target, randomHex(16));
  detail.parameters.submission = submissionKeys.get(target);
  detail.parameters.csrfmiddlewaretoken = csrfToken();
});

// After a refresh the page shows what became of a button's request, so the next press is meant as a new one.
on("htmx:afterSettle", "#live", (live) => {
  for (const button of live.querySelectorAll("button[hx-post]")) underWay.has(button) || submissionKeys.delete(button);
});

document.addEventListener("htmx:beforeSend", ({ target, detail }) => {
  if (detail.requestConfig.verb !== "post" || target.matches("[data-preview]")) return;
  underWay.add(target);
  // A successful answer may replace the element or leave the page, so this listens to the request itself.
  const { xhr } = detail;
  xhr.addEventListener("readystatechange", () => xhr.readyState === xhr.DONE && finish(target, xhr));
});

function finish(element, xhr) {
  // After a redirect, the form stays locked until the next page has loaded.
  if (!xhr.getResponseHeader("HX-Redirect")) underWay.delete(element);
  clearErrors(element);

  if (xhr.status === 0) {
    showError(element, NO_ANSWER);
  } else if (xhr.status >= 400) {
    showErrors(element, xhr);
  } else {
    submissionKeys.delete(element);
    editedForms.delete(element);
    if (element.matches("form[data-reset]")) element.reset();
    followConditions();
  }
}

// For a script's own requests. It resolves to the response, or throws an error whose message is fit to show.
function post(address, body) {
  return request(address, { method: "POST", body });
}

async function request(address, options = {}) {
  // With this header, a session that has ended is an error, and not a redirect to a sign-in page that loads well.
  const headers = { ...csrfHeaders(), "HX-Request": "true" };
  const response = await fetch(address, { ...options, headers }).catch(() => null);
  if (!response) throw new Error(NO_ANSWER);
  if (response.ok) return response;

  const answer = new DOMParser().parseFromString(await response.text(), "text/html");
  const explanation = answer.querySelector("[data-form-errors], .empty p")?.textContent.trim();
  const error = new Error(explanation ?? `Sandglass answered with status ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

// Errors

// htmx would log an error status as a failure of the page.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.requestConfig.verb === "post" || detail.xhr.status === 401) detail.isError = false;
});

function clearErrors(form) {
  for (const toast of errorToasts.get(form) ?? []) toast.remove();
  errorToasts.delete(form);
  for (const place of form.querySelectorAll("[data-errors]")) place.replaceChildren();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}

function showErrors(form, xhr) {
  const answer = new DOMParser().parseFromString(xhr.responseText, "text/html");
  const errors = answer.querySelectorAll("[data-form-errors] > *");
  if (!errors.length) {
    const explanation = answer.querySelector(".empty p")?.textContent;
    showError(form, explanation ?? `That did not work: Sandglass answered with status ${xhr.status}.`);
  }
  for (const error of errors) {
    const { field, label } = error.dataset;
    if (showAtField(form, field, error)) continue;
    if (label) error.prepend(`${label}: `);
    showError(form, error);
  }
  form.querySelector("[aria-invalid]:enabled:not([type=radio]:not(:checked))")?.focus();
  form.querySelector("[data-errors]:not(:empty)")?.scrollIntoView({ block: "nearest" });
}

function showAtField(form, name, error) {
  const place = form.querySelector(`.field > [data-errors="${CSS.escape(name)}"]`);
  if (!place || place.closest("[hidden]")) return false;

  place.append(error);
  place.closest("details")?.setAttribute("open", "");
  for (const control of place.parentElement.querySelectorAll(`[name="${CSS.escape(name)}"]`)) {
    control.setAttribute("aria-invalid", "true");
    const described = new Set(control.getAttribute("aria-describedby")?.split(" ")).add(place.id);
    control.setAttribute("aria-describedby", [...described].join(" "));
  }
  return true;
}

function showError(form, message) {
  const place = form.isConnected && form.querySelector('[data-errors="__all__"]');
  if (!place) {
    errorToasts.set(form, [...(errorToasts.get(form) ?? []), showFailure(message)]);
    return;
  }
  place.append(message);
  place.scrollIntoView({ block: "nearest" });
}
