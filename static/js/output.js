// <command-output>: one command's output, live. Bytes are acknowledged once they are on the screen.
// With `src`, the element shows the end of a stored log instead.
"use strict";

class CommandOutput extends HTMLElement {
  static TAIL_BYTES = 4 * 1024 * 1024;
  static HEADER_BYTES = 9;
  static TEMPORARY_ERRORS = ["host_unreachable", "unavailable"];

  // Until the first bytes arrive, the offset is negative and counts back from the end.
  #offset = -CommandOutput.TAIL_BYTES;
  // A character can be split between two messages of one stream, with the other stream in between.
  #decoders = { 1: new TextDecoder(), 2: new TextDecoder() };
  #failures = 0;
  #retriesIfNotFound = 8;
  #isOver = false;
  #opening;
  #socket;
  screen;

  connectedCallback() {
    this.#opening ??= this.#open();
  }

  async disconnectedCallback() {
    await this.#opening;
    // A refresh may only have moved the element.
    if (this.isConnected) return;
    this.#isOver = true;
    this.#socket?.close();
    this.screen.dispose();
  }

  async #open() {
    this.screen = await openOutputScreen(this, "Output");
    this.hasAttribute("src") ? await this.#load() : this.#connect();
  }

  async #load() {
    const response = await fetch(this.getAttribute("src")).catch(() => null);
    if (!response?.ok) return writeRemark(this.screen, "The output could not be loaded. Reload the page.");

    const bytes = new Uint8Array(await response.arrayBuffer());
    if (bytes.length === 0) writeRemark(this.screen, "No output.");
    if (bytes.length > CommandOutput.TAIL_BYTES) writeRemark(this.screen, "Earlier output is in the download.");
    this.screen.write(bytes.subarray(-CommandOutput.TAIL_BYTES));
  }

  #connect() {
    if (this.#isOver) return;
    const socket = (this.#socket = openSocket("stream"));
    const [sandbox, command] = [this.getAttribute("sandbox"), this.getAttribute("command")];

    socket.onopen = () => socket.send(JSON.stringify({ type: "attach", sandbox, command, offset: this.#offset }));
    socket.onmessage = ({ data }) => (typeof data === "string" ? this.#onNotice(JSON.parse(data)) : this.#onBytes(data));
    socket.onclose = () => setTimeout(() => this.#connect(), retryDelay(this.#failures++));
  }

  #onBytes(message) {
    const header = new DataView(message);
    const bytes = new Uint8Array(message, CommandOutput.HEADER_BYTES);
    const start = Number(header.getBigUint64(1));
    if (this.#offset < 0 && start > 0) writeRemark(this.screen, "Earlier output is in the download.");

    const [socket, offset] = [this.#socket, start + bytes.length];
    this.#offset = offset;
    this.screen.write(this.#decoders[header.getUint8(0)].decode(bytes, { stream: true }), () => {
      if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type: "ack", offset }));
    });
  }

  #onNotice(notice) {
    if (notice.type === "attached") {
      this.#failures = 0;
    } else if (notice.type === "gap") {
      this.#offset = notice.to;
      writeRemark(this.screen, `${(notice.to - notice.from).toLocaleString()} bytes of output are no longer kept.`);
    } else if (notice.type === "end") {
      if (this.#offset < 0) writeRemark(this.screen, "No output.");
      this.#finish();
    } else if (notice.type === "error") {
      // The command's row can appear a moment before the host knows the command.
      const isEarly = notice.code === "not_found" && this.#retriesIfNotFound-- > 0;
      if (isEarly || CommandOutput.TEMPORARY_ERRORS.includes(notice.code)) return this.#socket.close();
      writeRemark(this.screen, notice.message);
      this.#finish();
    }
  }

  #finish() {
    this.#isOver = true;
    this.#socket.close();
  }
}

customElements.define("command-output", CommandOutput);
