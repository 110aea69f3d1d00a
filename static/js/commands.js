// The Commands tab: its box for a command or a script, and keeping the view on one command.
"use strict";

{
  const MAX_ROWS = 10;

  on("keydown", "#run-command textarea", (box, event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box.form.requestSubmit();
  });

  on("input", "#run-command textarea", (box) => (box.rows = Math.min(box.value.split("\n").length, MAX_ROWS)));
  on("reset", "#run-command", (form) => (form.elements.command.rows = 1));

  // Without this, a refresh would show the newest command, and Cancel would then apply to that one.
  document.addEventListener("htmx:configRequest", ({ target, detail }) => {
    const shown = document.getElementById("viewer")?.dataset.command;
    const isInAddress = new URLSearchParams(location.search).has("shown");
    if (target.id === "live" && shown && !isInAddress) detail.parameters.shown = shown;
  });
}
