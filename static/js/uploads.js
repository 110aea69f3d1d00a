// The Files tab: uploads chosen or dropped files and folders into the folder in view, in chunks.
"use strict";

{
  const CHUNK_BYTES = 4 * 1024 * 1024;
  const NOTE_KEY = "uploaded-a-folder";
  const menu = document.getElementById("upload");
  const status = document.getElementById("upload-progress");
  // Uploads run one after another, and the page reloads after the last.
  let queue = Promise.resolve();
  let unfinished = 0;
  let needsReload = false;
  let hasFailed = false;

  // An item has a `path` below the folder in view, and a `file` unless it is an empty folder.
  const addressOf = (route, { path }) => `${route}?path=${menu.dataset.path}/${encodeURIComponent(path)}`;

  const sendFile = async (item) => {
    const { file } = item;
    const address = `${addressOf(menu.dataset.file, item)}&upload=${randomHex(16)}&size=${file.size}`;
    for (let offset = 0; offset === 0 || offset < file.size; offset += CHUNK_BYTES) {
      status.querySelector("progress").value = offset / (file.size || 1);
      const chunk = await file.slice(offset, offset + CHUNK_BYTES).arrayBuffer();
      await post(`${address}&offset=${offset}`, new Blob([chunk], { type: "application/octet-stream" }));
    }
  };

  const mayReplace = async (items) => {
    const names = [...new Set(items.map(({ path }) => path.split("/")[0]))].join("/");
    const response = await post(`${menu.dataset.check}?path=${menu.dataset.path}`, new URLSearchParams({ names }));
    const { existing } = await response.json();
    if (!existing.length) return true;

    const consequence = "The upload overwrites each file that has the same path. Other files in a folder are kept.";
    return askToConfirm(`Replace ${listOfNames(existing)}?`, consequence, "Replace");
  };

  const sendAll = async (items) => {
    if (!items.length || !(await mayReplace(items))) return;
    for (const [done, item] of items.entries()) {
      status.querySelector("span").textContent = `Uploading ${item.path}`;
      try {
        await (item.file ? sendFile(item) : post(addressOf(menu.dataset.folder, item)));
      } catch (error) {
        const earlier = done ? ` ${done} of ${items.length} were uploaded before it. Reload the page to see them.` : "";
        throw new Error(`${item.path} was not uploaded. ${error.message}${earlier}`);
      }
    }
    if (items.some(({ path }) => path.includes("/"))) sessionStorage.setItem(NOTE_KEY, "yes");
    needsReload = true;
  };

  // `listItems` returns the items, or a promise of them.
  const upload = (listItems) => {
    if (unfinished++ === 0) hasFailed = false;
    queue = queue.then(async () => {
      [menu.open, status.hidden] = [false, false];
      status.querySelector("span").textContent = "Preparing the upload";
      try {
        await sendAll(await listItems());
      } catch (error) {
        hasFailed = true;
        showFailure(`The upload stopped. ${error.message}`);
      }
      status.hidden = true;
      // A reload would take away the message of a failure.
      if (--unfinished === 0 && needsReload && !hasFailed) location.reload();
    });
  };

  const promised = (call) => new Promise(call);

  const childrenOf = async (folder) => {
    const [reader, children] = [folder.createReader(), []];
    for (let batch; (batch = await promised(reader.readEntries.bind(reader))).length; ) children.push(...batch);
    return children;
  };

  const droppedItems = async (entries, items = []) => {
    for (const entry of entries) {
      const path = entry.fullPath.slice(1);
      const children = entry.isDirectory ? await childrenOf(entry) : [];
      if (children.length) await droppedItems(children, items);
      else items.push({ path, file: entry.isFile && (await promised(entry.file.bind(entry))) });
    }
    return items;
  };

  // A folder picker lists only files. git needs these two folders even when they are empty.
  const chosenItems = (files) => {
    const items = files.map((file) => ({ path: file.webkitRelativePath || file.name, file }));
    const heads = items.filter(({ path }) => /\.git\/HEAD$/.test(path));
    const folders = heads.flatMap(({ path }) => ["refs", "objects"].map((name) => ({ path: path.replace(/HEAD$/, name) })));
    return [...items, ...folders];
  };

  on("change", "#upload [type=file]", (picker) => {
    const files = [...picker.files];
    // A picker reports no change when the same file is chosen again.
    picker.value = "";
    upload(() => chosenItems(files));
  });

  // The browser would send the folder's path as UTF-8, which it need not be.
  on("submit", "#filter-files", (form, event) => {
    event.preventDefault();
    location.search = `?path=${form.dataset.path}&${new URLSearchParams(new FormData(form))}`;
  });

  addEventListener("beforeunload", (event) => unfinished && event.preventDefault());

  if (menu) {
    const panel = document.getElementById("files");
    document.getElementById("upload-note").hidden = !sessionStorage.getItem(NOTE_KEY);
    sessionStorage.removeItem(NOTE_KEY);

    document.ondragleave = () => panel.classList.remove("dropping");
    document.ondragover = (event) => {
      event.preventDefault();
      panel.classList.add("dropping");
    };
    document.ondrop = (event) => {
      event.preventDefault();
      panel.classList.remove("dropping");
      const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
      const files = [...event.dataTransfer.files];
      upload(() => (entries.length ? droppedItems(entries) : chosenItems(files)));
    };
  }
}
