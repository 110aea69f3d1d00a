// Keeps #live current. It is fetched again on each notification, and on a timer in case one was lost.
"use strict";

function openSocket(path) {
  const url = new URL(`/api/v1/${path}`, location.href.replace(/^http/, "ws"));
  url.searchParams.set("workspace", document.body.dataset.workspace);
  return Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
}

function retryDelay(failures) {
  return Math.min(250 * 2 ** failures, 5000);
}

function isInUse(form) {
  const hasOpenMenu = document.activeElement.matches("select") && form.contains(document.activeElement);
  return isEdited(form) || underWay.has(form) || hasOpenMenu || form.querySelector("[data-errors]:not(:empty)");
}

// A refresh leaves alone what the person has typed, ticked or opened, and whatever a script has drawn.
Idiomorph.defaults.callbacks.beforeNodeMorphed = (node, fresh) => {
  // That includes the values that the form first showed, by which the server notices a conflict.
  if (node instanceof HTMLFormElement && isInUse(node)) return false;
  if (!node.hasAttribute?.("data-keep")) return true;
  Object.assign(node.dataset, fresh.dataset);
  return false;
};
// Unsaved edits can still be copied after what they belong to has gone.
Idiomorph.defaults.callbacks.beforeNodeRemoved = (node) => ![...(node.querySelectorAll?.("form[data-unsaved]") ?? [])].some(isEdited);
Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name, node) =>
  !(["value", "checked"].includes(name) && node.hasAttribute("data-own")) &&
  !(name === "open" && node.matches("details")) &&
  !(name === "class" && node.matches(".htmx-request, .copied"));

if (document.getElementById("live")) {
  // A page that shows what no notification announces can ask to be fetched more often.
  const POLL_MILLISECONDS = 1000 * (document.querySelector("[data-poll-seconds]")?.dataset.pollSeconds ?? 10);
  const PAUSE_MILLISECONDS = 250;
  const offline = document.getElementById("offline");
  let pending = null;
  let last = 0;

  const refresh = () => {
    if (document.hidden || pending) return;
    pending = setTimeout(() => {
      [pending, last] = [null, performance.now()];
      htmx.trigger(document.body, "changed");
    }, last + PAUSE_MILLISECONDS - performance.now());
  };

  const listen = (failures) => {
    const socket = openSocket("changes");
    socket.onmessage = ({ data }) => {
      if (JSON.parse(data).type === "changed") failures = 0;
      refresh();
    };
    socket.onclose = () => {
      refresh();
      setTimeout(listen, retryDelay(failures), failures + 1);
    };
  };

  // Filters live in the URL, so a refresh fetches whatever that is now.
  document.addEventListener("htmx:configRequest", ({ target, detail }) => {
    if (target.id === "live") detail.path = location.pathname + location.search;
  });

  document.addEventListener("htmx:afterRequest", ({ target, detail: { xhr } }) => {
    if (target.id !== "live") return;
    offline.hidden = xhr.status > 0 && xhr.status < 500;
    // A reload explains why the page has gone, but would lose what has been typed.
    const hasGone = [401, 403, 404].includes(xhr.status);
    document.getElementById("signed-out").hidden = !(hasGone && hasEditedForm());
    // A form that is under way, such as Sign out, leads to its own next page.
    const isLeaving = [...document.forms].some((form) => underWay.has(form));
    if (hasGone && !hasEditedForm() && !isLeaving) location.reload();
  });

  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (detail.target.id === "live" && document.querySelector("dialog[open]")) detail.shouldSwap = false;
  });

  const filter = (form, event) => {
    event.preventDefault();
    if (!form.checkValidity()) return;
    const filled = [...new FormData(form)].filter(([, value]) => value);
    history.replaceState(null, "", `?${new URLSearchParams(filled)}`);
    refresh();
  };

  on("input", "[data-filter]", filter);
  on("submit", "[data-filter]", filter);
  document.addEventListener("visibilitychange", refresh);
  addEventListener("offline", refresh);
  addEventListener("online", refresh);
  setInterval(refresh, POLL_MILLISECONDS);
  if (document.body.dataset.workspace) listen(0);
}
