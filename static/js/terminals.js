// The Terminal tab: a row of tabs, one for each shell, and the shell that is in view.
"use strict";

{
  const panel = document.getElementById("terminals");
  const tabs = panel?.querySelector(".segments");
  const banner = document.getElementById("terminal-notice");
  // Each shell's tab button.
  const shells = new Map();
  // Why a shell has ended. This is shown above the screen, where it cannot overwrite output.
  const notices = new WeakMap();
  let current = null;
  let opened = 0;

  const showNotice = () => {
    const notice = notices.get(current);
    banner.hidden = !notice;
    banner.querySelector("span").textContent = notice?.text ?? "";
    banner.querySelector("button").hidden = !notice?.canReconnect;
  };

  const setNotice = (shell, text, canReconnect = false) => {
    notices.set(shell, { text, canReconnect });
    showNotice();
  };

  const show = (shell) => {
    current = shell;
    showNotice();
    tabs.hidden = !shells.size;
    for (const [each, tab] of shells) {
      each.element.hidden = each !== shell;
      tab.ariaCurrent = each === shell ? "true" : null;
    }
    history.replaceState(null, "", shell?.id ? `#${shell.id}` : location.pathname);
    const sharing = document.getElementById("share-terminal");
    if (sharing) sharing.elements.terminal.value = shell?.id ?? "";
    if (!document.activeElement.closest(".cm-editor, .menu")) shell?.screen?.focus();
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
    setNotice(shell, `The sandbox stopped. ${panel.dataset.reason}`);
  };

  const ended = (shell, notice) => {
    if (notice.command && notice.command.state !== "interrupted") return remove(shell);
    if (notice.command) explainStop(shell);
    else if (shell.id && notice.code === "conflict") setNotice(shell, "This terminal was opened somewhere else.", true);
    else setNotice(shell, notice.message);
  };

  const open = async (id) => {
    const element = Object.assign(document.createElement("div"), { className: "screen" });
    const tab = Object.assign(document.createElement("button"), { textContent: `Shell ${++opened}` });
    const shell = new Shell(element, panel.dataset.sandbox, id, {
      attached: () => show(current),
      ended: (notice) => ended(shell, notice),
      output: () => panel.dispatchEvent(new Event("output", { bubbles: true })),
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
      try {
        await post(panel.dataset.close, new URLSearchParams({ id: shell.id }));
      } catch (error) {
        return showFailure(`The terminal could not be closed. ${error.message}`);
      }
    }
    remove(shell);
  };

  const reconnect = (shell) => {
    notices.delete(shell);
    shell.reconnect();
    show(shell);
  };

  const actions = {
    reconnect: () => reconnect(current),
    open: () => open(),
    close: () => close(current),
    fill: () => (document.fullscreenElement ? document.exitFullscreen() : panel.requestFullscreen()),
  };
  on("click", "#terminals [data-action]", (button) => actions[button.dataset.action]());

  on("keydown", "#terminals [type=search]", (box, event) => {
    if (event.key === "Enter") current?.search[event.shiftKey ? "findNext" : "findPrevious"](box.value);
    if (event.key === "Escape") current?.screen.focus();
  });

  on("htmx:afterRequest", "#share-terminal", (form, { detail }) => (form.closest("details").open = detail.xhr.status >= 400));

  // Calls back each time that the sandbox begins to run.
  const onRunning = (callback) => {
    const began = (changes) => panel.dataset.state === "running" && changes.some(({ oldValue }) => oldValue !== "running");
    const observer = new MutationObserver((changes) => began(changes) && callback());
    observer.observe(panel, { attributeFilter: ["data-state"], attributeOldValue: true });
  };

  const restore = async () => {
    const [ids, wanted] = [panel.dataset.terminals.split(" ").filter(Boolean), location.hash.slice(1)];
    // Attaching would resume a paused sandbox, which merely opening its page must not do.
    if (ids.length && panel.dataset.state !== "running") await new Promise(onRunning);
    for (const id of ids) await open(id);
    if (!ids.length && panel.dataset.state === "running") await open();
    show([...shells.keys()].find((shell) => shell.id === wanted) ?? current);
  };

  if (panel) {
    onRunning(() => shells.forEach((_, shell) => shell.retryNow()));
    restore();
  }
}
