// The Terminal tab: a row of shells, of which one is in view.
"use strict";

{
  const panel = document.getElementById("terminals");
  const tabs = panel?.querySelector(".segments");
  const shells = new Map();
  let current = null;
  let opened = 0;

  const show = (shell) => {
    current = shell;
    tabs.hidden = !shells.size;
    for (const [each, tab] of shells) {
      each.element.hidden = each !== shell;
      tab.ariaCurrent = each === shell ? "true" : null;
    }
    history.replaceState(null, "", shell?.id ? `#${shell.id}` : location.pathname);
    shell?.screen?.focus();
  };

  const remove = (shell) => {
    shells.get(shell)?.remove();
    shells.delete(shell);
    shell.dispose();
    show(shells.has(current) ? current : [...shells.keys()].at(-1));
  };

  // The reason arrives with the page's next refresh.
  const explainStop = (shell, tries = 40) => {
    if (panel.dataset.state === "running" && tries) return setTimeout(explainStop, 250, shell, tries - 1);
    writeRemark(shell.screen, `The sandbox stopped. ${panel.dataset.reason}`);
  };

  const ended = (shell, notice) => {
    if (notice.command && notice.command.state !== "interrupted") return remove(shell);
    shell.screen.write("\x1b[?1049l\r\n");
    if (notice.command) explainStop(shell);
    else writeRemark(shell.screen, notice.message);
  };

  const open = async (id) => {
    const element = Object.assign(document.createElement("div"), { className: "screen" });
    const tab = Object.assign(document.createElement("button"), { textContent: `Shell ${++opened}` });
    const shell = new Shell(element, panel.dataset.sandbox, id, {
      attached: () => show(current),
      ended: (notice) => ended(shell, notice),
    });

    tab.onclick = () => show(shell);
    shells.set(shell, tab);
    tabs.append(tab);
    panel.append(element);
    show(shell);
    await shell.open();
    show(shell);
  };

  const close = async (shell) => {
    if (!shell) return;
    if (!shell.isOver && shell.id) {
      const request = { method: "POST", headers: csrfHeaders(), body: new URLSearchParams({ id: shell.id }) };
      const response = await fetch(panel.dataset.close, request).catch(() => null);
      if (!response?.ok) return showFailure("The terminal could not be closed. Try again.");
    }
    remove(shell);
  };

  const actions = {
    open: () => open(),
    close: () => close(current),
    fill: () => (document.fullscreenElement ? document.exitFullscreen() : panel.requestFullscreen()),
  };
  on("click", "#terminals [data-action]", (button) => actions[button.dataset.action]());

  on("keydown", "#terminals [type=search]", (box, event) => {
    if (event.key === "Enter") current?.search[event.shiftKey ? "findNext" : "findPrevious"](box.value);
    if (event.key === "Escape") current?.screen.focus();
  });

  const restore = async () => {
    const [ids, wanted] = [panel.dataset.terminals.split(" ").filter(Boolean), location.hash.slice(1)];
    for (const id of ids) await open(id);
    if (!ids.length && panel.dataset.state === "running") await open();
    show([...shells.keys()].find((shell) => shell.id === wanted) ?? current);
  };
  if (panel) restore();
}
