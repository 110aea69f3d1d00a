// Uploads chosen or dropped files in pieces, into the folder in view.
"use strict";

{
  const PIECE_BYTES = 4 * 1024 * 1024;
  const picker = document.querySelector("[data-upload]");
  const status = document.getElementById("upload-progress");

  // crypto.randomUUID exists only over HTTPS and on loopback.
  const newId = () => "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx".replace(/x/g, () => ((Math.random() * 16) | 0).toString(16));

  const send = async (name, file) => {
    const path = name.split("/").map(encodeURIComponent).join("/");
    const address = `${picker.dataset.upload}/${path}&upload=${newId()}&size=${file.size}`;
    status.querySelector("span").textContent = `Uploading ${name}`;

    for (let offset = 0; offset === 0 || offset < file.size; offset += PIECE_BYTES) {
      status.querySelector("progress").value = offset / (file.size || 1);
      const headers = { ...csrfHeaders(), Accept: "application/json", "Content-Type": "application/octet-stream" };
      const body = file.slice(offset, offset + PIECE_BYTES);
      const response = await fetch(`${address}&offset=${offset}`, { method: "POST", headers, body });
      if (!response.ok) throw new Error((await response.json()).message);
    }
  };

  const upload = async (files) => {
    status.hidden = false;
    try {
      for await (const [name, file] of files) await send(name, file);
      location.reload();
    } catch (error) {
      status.hidden = true;
      showFailure(`The upload stopped, and that file is as it was. ${error.message}`);
    }
  };

  const promised = (call) => new Promise(call);

  async function* filesIn(entries) {
    for (const entry of entries) {
      if (entry.isFile) {
        yield [entry.fullPath.slice(1), await promised(entry.file.bind(entry))];
        continue;
      }
      const reader = entry.createReader();
      for (let batch; (batch = await promised(reader.readEntries.bind(reader))).length; ) yield* filesIn(batch);
    }
  }

  const named = (files) => [...files].map((file) => [file.name, file]);

  if (picker) {
    const panel = document.getElementById("files");
    picker.onchange = () => upload(named(picker.files));
    document.ondragleave = () => panel.classList.remove("dropping");
    document.ondragover = (event) => {
      event.preventDefault();
      panel.classList.add("dropping");
    };
    document.ondrop = (event) => {
      event.preventDefault();
      panel.classList.remove("dropping");
      const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
      upload(entries.length ? filesIn(entries) : named(event.dataTransfer.files));
    };
  }
}
