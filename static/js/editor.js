// The Editor tab: the open files, and the CodeMirror view that shows one of them.
"use strict";

if (document.getElementById("editor")) {
  const { EditorState, EditorView, LanguageDescription } = CodeMirror;
  const QUIET_MILLISECONDS = 800;

  const panel = document.getElementById("editor");
  const [banner, text, empty] = [".notice", ".text", ".empty"].map((selector) => panel.querySelector(selector));
  const button = (action) => panel.querySelector(`[data-action=${action}]`);
  const { url } = panel.dataset;
  const storageKey = `editor ${panel.dataset.sandbox}`;
  const invitation = empty.querySelector("p").textContent;

  // Each has what the server said of it, its `tab`, its editor's `state`, and the text as `saved`.
  const files = new Map();
  let current = null;
  const view = new EditorView({ parent: text });
  const tree = new FileTree(document.getElementById("file-tree"), url, (path) => open(path));

  const isDirty = (file) => Boolean(file?.state && !file.state.doc.eq(file.saved));
  const fetchFile = async (path) => (await request(`${url}file?path=${path}`)).json();
  const reporting = (work) => (...values) => work(...values).catch((error) => void showFailure(error.message));

  const showStatus = () => {
    for (const file of files.values()) {
      file.tab.ariaCurrent = file === current ? "true" : null;
      file.tab.classList.toggle("unsaved", isDirty(file));
    }
    editedForms[[...files.values()].some(isDirty) ? "add" : "delete"](panel.querySelector("form[data-unsaved]"));
    button("save").disabled = !isDirty(current);
    button("find").disabled = !current?.state;

    const isReadOnly = current?.state && !current.is_editable;
    const notice = current?.conflict ?? (isReadOnly ? "This file is not UTF-8, or mixes line ends, so you can only read it here." : "");
    banner.hidden = !notice;
    banner.querySelector("span").textContent = notice;
    button("reload").hidden = button("overwrite").hidden = !current?.conflict;
  };

  const show = (file) => {
    if (current?.state) current.scroll = view.scrollSnapshot();
    current = file;
    [text.hidden, empty.hidden] = [!file?.state, Boolean(file?.state)];
    if (file?.state) {
      view.setState(file.state);
      if (file.scroll) view.dispatch({ effects: file.scroll });
    }
    const image = empty.querySelector("img");
    image.hidden = !file?.image;
    if (file?.image) image.src = file.image;
    empty.querySelector("h2").textContent = file?.name ?? "Choose a file";
    empty.querySelector("p").textContent = file ? (file.why_not ?? "") : invitation;

    showStatus();
    tree.reveal(file?.path ?? "");
    file?.tab.scrollIntoView({ block: "nearest", inline: "nearest" });
    sessionStorage.setItem(storageKey, JSON.stringify({ paths: [...files.keys()], current: file?.path }));
  };

  const load = async (file, answer) => {
    const language = await LanguageDescription.matchFilename(CodeMirror.languages, answer.name)?.load();
    const follow = ({ state }) => {
      file.state = state;
      showStatus();
    };
    const extensions = [
      CodeMirror.basicSetup,
      CodeMirror.syntaxHighlighting(CodeMirror.classHighlighter),
      CodeMirror.keymap.of([CodeMirror.indentWithTab]),
      CodeMirror.indentUnit.of(answer.text?.match(/^(\t| {2}(?: {2})?)(?=\S)/m)?.[0] ?? "    "),
      EditorState.readOnly.of(!answer.is_editable),
      EditorView.contentAttributes.of({ "aria-label": `Contents of ${answer.name}`, tabindex: "0" }),
      EditorView.updateListener.of(follow),
      language ?? [],
    ];
    const state = "text" in answer ? EditorState.create({ doc: answer.text, extensions }) : null;
    Object.assign(file, { image: null, conflict: null }, answer, { state, saved: state?.doc, version: tree.versions.get(file.path) });
  };

  const addTab = (file) => {
    file.tab = panel.querySelector("template").content.firstElementChild.cloneNode(true);
    const [name, cross] = file.tab.children;
    Object.assign(name, { textContent: file.name, title: unescape(file.path), onclick: () => open(file.path) });
    Object.assign(cross, { ariaLabel: `Close ${file.name}`, onclick: () => close(file) });
    panel.querySelector(".open-files").append(file.tab);
    files.set(file.path, file);
  };

  const add = async (path) => {
    const [file, answer] = [{ path }, await fetchFile(path)];
    if (answer.kind === "folder") return;
    await load(file, answer);
    if (!files.has(path)) addTab(file);
  };

  const open = reporting(async (path) => {
    if (!files.has(path)) await add(path);
    if (!files.has(path)) return true;
    show(files.get(path));
    view.focus();
    followDisk();
  });

  const close = async (file) => {
    if (isDirty(file) && !(await askToConfirm(`Close ${file.name}?`, "Its unsaved changes will be lost.", "Close"))) return;
    files.delete(file.path);
    file.tab.remove();
    show(file === current ? [...files.values()].at(-1) : current);
  };

  // One save of a file waits for the last, whose digest it needs.
  const save = (file) => (file.saving = Promise.resolve(file.saving).then(() => write(file)));

  const write = reporting(async (file) => {
    if (!isDirty(file)) return;
    const [{ doc }, body] = [file.state, new FormData()];
    for (const [name, value] of Object.entries({ text: doc.toString(), digest: file.digest, crlf: file.crlf })) body.set(name, value);
    try {
      const { digest } = await (await post(`${url}save?path=${file.path}`, body)).json();
      Object.assign(file, { digest, saved: doc, conflict: null });
    } catch (error) {
      if (error.status !== 409 || !/changed/.test(error.message)) throw error;
      file.conflict = `${file.name} has changed in the sandbox since you opened it, so it was not saved.`;
    }
    showStatus();
  });

  // A file that a program has changed is read again, unless it has unsaved edits. Saving those then finds the conflict.
  const followDisk = async () => {
    const [file, version] = [current, tree.versions.get(current?.path)];
    if (!file?.state || isDirty(file) || version === file.version) return;
    const [{ digest }, answer] = [file, await fetchFile(file.path).catch(() => null)];
    if (!answer?.digest || file !== current || isDirty(file) || file.digest !== digest) return;
    file.version = version;
    if (answer.digest === digest) return;

    const { head } = file.state.selection.main;
    Object.assign(file, answer);
    view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: answer.text } });
    view.dispatch({ selection: { anchor: Math.min(head, view.state.doc.length) } });
    file.saved = view.state.doc;
    if (file.state.readOnly === answer.is_editable) await load(file, answer).then(() => show(current));
    showStatus();
  };

  const refresh = () => tree.refresh().then(followDisk);
  let pending;
  const refreshSoon = () => {
    clearTimeout(pending);
    pending = setTimeout(() => document.hidden || refresh(), QUIET_MILLISECONDS);
  };

  const newPath = tree.element.querySelector("input");
  newPath.onblur = () => (newPath.hidden = !newPath.value);
  newPath.onkeydown = reporting(async ({ key }) => {
    const typed = newPath.value.trim();
    if (key !== "Escape" && !(key === "Enter" && typed)) return;
    const made = key === "Enter" && (await (await post(`${url}new?path=${encodeURIComponent(typed)}`)).json());
    Object.assign(newPath, { value: "", hidden: true });
    if (made) await tree.refresh().then(() => open(made.path));
  });

  const actions = {
    refresh,
    new: () => Object.assign(newPath, { hidden: false }).focus(),
    find: () => CodeMirror.openSearchPanel(view),
    save: () => current && save(current),
    reload: reporting(async (file = current) => load(file, await fetchFile(file.path)).then(() => show(current))),
    overwrite: reporting(async (file = current) => {
      const gone = async (error) => {
        if (error.status !== 404) throw error;
        await post(`${url}new?path=${file.path}`);
        return fetchFile(file.path);
      };
      const { digest, why_not } = await fetchFile(file.path).catch(gone);
      if (!digest) throw new Error(`${why_not} To keep your text, delete that file first.`);
      file.digest = digest;
      await save(file);
    }),
  };
  on("click", ":is(#editor, #file-tree) [data-action]", (pressed) => actions[pressed.dataset.action]());
  on("keydown", "#editor, #file-tree", (_, event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    actions.save();
  });
  on("output", "#terminals", refreshSoon);
  addEventListener("focus", refreshSoon);

  const restore = async () => {
    const [before, wanted] = [JSON.parse(sessionStorage.getItem(storageKey)), panel.dataset.path];
    await tree.refresh();
    for (const path of before?.paths ?? []) await add(path).catch(() => {});
    if (wanted) await open(wanted);
    else if (!current) show(files.get(before?.current));
  };
  restore();
}
