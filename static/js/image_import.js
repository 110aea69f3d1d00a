// The Import page: sends the chosen archive in chunks, and then the form, which names that upload.
"use strict";

{
  const CHUNK_BYTES = 4 * 1024 * 1024;
  const picker = document.getElementById("archive");
  const progress = document.getElementById("archive-progress");
  const { form } = picker;

  const send = async (file, upload) => {
    for (let offset = 0; offset === 0 || offset < file.size; offset += CHUNK_BYTES) {
      progress.value = offset / (file.size || 1);
      const chunk = new Blob([await file.slice(offset, offset + CHUNK_BYTES).arrayBuffer()], { type: "application/octet-stream" });
      await post(`${picker.dataset.address}?upload=${upload}&offset=${offset}`, chunk);
    }
  };

  picker.addEventListener("change", () => (form.elements.upload.value = ""));
  addEventListener("beforeunload", (event) => progress.hidden || event.preventDefault());

  // After an error in the name, the file need not be sent again.
  form.addEventListener("htmx:confirm", async (event) => {
    if (!picker.files.length || form.elements.upload.value) return;
    event.preventDefault();
    if (!progress.hidden) return;

    const upload = randomHex(16);
    [progress.hidden, picker.disabled] = [false, true];
    try {
      await send(picker.files[0], upload);
      form.elements.upload.value = upload;
    } catch (error) {
      showError(form, `The upload stopped. ${error.message}`);
    }
    [progress.hidden, picker.disabled] = [true, false];
    if (form.elements.upload.value) event.detail.issueRequest(true);
  });
}
