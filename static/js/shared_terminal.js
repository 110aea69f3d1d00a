// The page on which someone sees a colleague's terminal.
"use strict";

{
  const panel = document.getElementById("shared-terminal");
  const banner = document.getElementById("shared-notice");

  const ended = (notice) => {
    // Whether one may type has changed.
    if (notice.code === "conflict") return location.reload();
    banner.hidden = false;
    banner.querySelector("span").textContent = notice.message ?? "The terminal has ended.";
  };

  const share = { id: panel.dataset.share, mayType: "mayType" in panel.dataset };
  const shell = new Shell(panel.querySelector(".screen"), "", "", { attached() {}, ended }, share);
  shell.open().then(() => shell.screen.focus());
}
