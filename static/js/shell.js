// One terminal: an xterm.js screen on a shell in the sandbox, which outlives any one connection.
"use strict";

class Shell {
  static REPLAY_BYTES = 512 * 1024;
  static CHUNK_BYTES = 64 * 1024;
  static WINDOW_BYTES = 512 * 1024;
  // The private modes by which a full-screen program, such as vim, enters and leaves the alternate screen.
  static ALTERNATE_SCREEN_MODES = [47, 1047, 1049];

  #offset = 0;
  // The replay began after the first byte, so it may have begun inside a full-screen program.
  #mayBeInFullScreen = false;
  // Output before this offset is a replay. The screen has answered its queries once, and must not answer again.
  #replayUntil = 0;
  #replaying = 0;
  // Input as [offset, bytes], until the host confirms it. Input gets an offset only once the host is ready.
  #unconfirmed = [];
  #unsent = [];
  #inputEnd = 0;
  #isReady = false;
  #failures = 0;
  #idempotencyKey = String(Math.random());
  #socket;
  #retry = null;
  isOver = false;

  // Without an id, this starts a new shell. `events` has the callbacks `attached` and `ended`, and may have `output`.
  // With `share`, which has `id` and `mayType`, this shows a colleague's terminal, at the size that it has for them.
  constructor(element, sandbox, id, events, share = null) {
    Object.assign(this, { element, sandbox, id, events, share });
    if (id) this.#offset = -Shell.REPLAY_BYTES;
  }

  async open() {
    const shared = this.share && { keepsSize: true, disableStdin: !this.share.mayType, windowOptions: { setWinSizeChars: true } };
    const screen = await openScreen(this.element, { scrollback: 10_000, allowProposedApi: true, cursorBlink: true, ...shared });
    this.screen = screen;
    this.search = new SearchAddon.SearchAddon();
    for (const addon of [this.search, new WebLinksAddon.WebLinksAddon(), new Unicode11Addon.Unicode11Addon()]) {
      screen.loadAddon(addon);
    }
    screen.unicode.activeVersion = "11";
    screen.attachCustomKeyEventHandler((event) => this.#allowKey(event));
    screen.onData((text) => this.#isUnwantedAnswer(text) || this.#type(new TextEncoder().encode(text)));
    screen.onBinary((text) => this.#type(Uint8Array.from(text, (character) => character.charCodeAt(0))));
    screen.onResize(() => this.#resize());
    for (const final of ["h", "l"]) {
      screen.parser.registerCsiHandler({ prefix: "?", final }, (modes) => this.#onModeChange(modes, final === "h"));
    }
    if (this.share) screen.parser.registerCsiHandler({ final: "t" }, (numbers) => this.#onWindowRequest(...numbers));
    this.#connect();
  }

  // Takes the shell back from another window, and redraws the screen as a reload does.
  reconnect() {
    this.screen.reset();
    [this.isOver, this.#offset, this.#unconfirmed, this.#unsent] = [false, -Shell.REPLAY_BYTES, [], []];
    this.#connect();
  }

  // Cuts short the wait after a failed connection.
  retryNow() {
    this.#failures = 0;
    if (this.#retry) this.#connect();
  }

  dispose() {
    this.isOver = true;
    this.#socket?.close();
    this.screen?.dispose();
    this.element.remove();
  }

  // If the replay missed a program's switch to the alternate screen, the program has drawn on the normal screen, and
  // its text would stay there after it leaves. Returning false lets xterm.js change the mode as usual.
  #onModeChange(modes, isSet) {
    if (!modes.some((mode) => Shell.ALTERNATE_SCREEN_MODES.includes(mode))) return false;
    if (this.#mayBeInFullScreen && !isSet) this.screen.reset();
    this.#mayBeInFullScreen = false;
    return false;
  }

  // Ctrl-C copies while there is a selection, and otherwise goes to the shell.
  #allowKey(event) {
    return !(event.ctrlKey && event.code === "KeyC" && this.screen.hasSelection() && document.execCommand("copy"));
  }

  #onWindowRequest(kind, rows, columns) {
    if (kind === 8 && [rows, columns].every((count) => count >= 1 && count <= 1000)) this.screen.resize(columns, rows);
    return true;
  }

  // A program's query gets one answer, from the owner's screen. What a person does comes within one of these events.
  #isUnwantedAnswer(text) {
    const isByHand = [KeyboardEvent, MouseEvent, ClipboardEvent].some((kind) => window.event instanceof kind);
    return text.startsWith("\x1b") && !isByHand && Boolean(this.share || this.#replaying);
  }

  #connect() {
    clearTimeout(this.#retry);
    this.#retry = null;
    if (this.isOver) return;
    const socket = (this.#socket = openSocket("stream"));
    const { sandbox, id, screen } = this;
    const opening = id
      ? { type: "attach", command: id }
      : { type: "terminal", rows: screen.rows, columns: screen.cols, idempotency_key: this.#idempotencyKey };

    socket.onopen = () => this.#send(this.share ? { type: "join", share: this.share.id } : { ...opening, sandbox, offset: this.#offset });
    socket.onmessage = ({ data }) => (typeof data === "string" ? this.#onNotice(JSON.parse(data)) : this.#onBytes(data));
    socket.onclose = () => {
      if (this.isOver || socket !== this.#socket) return;
      this.#isReady = false;
      this.#retry = setTimeout(() => this.#connect(), retryDelay(this.#failures++));
    };
  }

  #send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  #resize() {
    if (this.#isReady && !this.share) this.#send({ type: "resize", rows: this.screen.rows, columns: this.screen.cols });
  }

  #type(bytes) {
    for (let start = 0; start < bytes.length; start += Shell.CHUNK_BYTES) {
      this.#unsent.push(bytes.subarray(start, start + Shell.CHUNK_BYTES));
    }
    this.#sendInput();
  }

  #sendInput() {
    const inFlight = () => this.#inputEnd - (this.#unconfirmed[0]?.[0] ?? this.#inputEnd);
    while (this.#isReady && this.#unsent.length && inFlight() < Shell.WINDOW_BYTES) {
      const bytes = this.#unsent.shift();
      const message = new Uint8Array(9 + bytes.length);
      new DataView(message.buffer).setBigUint64(1, BigInt(this.#inputEnd));
      message.set(bytes, 9);
      this.#socket.send(message);
      this.#unconfirmed.push([this.#inputEnd, bytes]);
      this.#inputEnd += bytes.length;
    }
  }

  #onBytes(message) {
    const start = Number(new DataView(message).getBigUint64(1));
    const bytes = new Uint8Array(message, 9);
    if (this.#offset < 0) this.#mayBeInFullScreen = start > 0;
    const offset = (this.#offset = start + bytes.length);
    const isReplay = start < this.#replayUntil;

    this.#replaying += isReplay;
    this.events.output?.();
    this.screen.write(bytes, () => {
      this.#replaying -= isReplay;
      if (offset === this.#offset || offset >> 14 !== start >> 14) this.#send({ type: "ack", offset });
    });
  }

  #onNotice(notice) {
    if (notice.type === "attached") {
      [this.id, this.#failures] = [notice.command.id, 0];
      this.events.attached();
    } else if (notice.type === "ready") {
      this.#resume(notice);
    } else if (notice.type === "stdin_ack") {
      this.#unconfirmed = this.#unconfirmed.filter(([start, bytes]) => start + bytes.length > notice.offset);
      this.#sendInput();
    } else if (["host_unreachable", "unavailable", "rate_limited"].includes(notice.code)) {
      this.#socket.close();
    } else if (notice.type === "end" || notice.type === "error") {
      [this.isOver, this.#isReady] = [true, false];
      this.#socket.close();
      this.events.ended(notice);
    }
  }

  #resume({ output, input }) {
    // Each connection to a shared terminal is a new view of it, which begins with the recent output.
    if (this.share) [this.#unconfirmed, this.#unsent] = [[], []];
    if (this.share) this.screen.reset();
    if (this.#offset < 0) this.#replayUntil = output;
    const lost = this.#unconfirmed.map(([start, bytes]) => bytes.subarray(Math.max(input - start, 0)));
    this.#unsent.unshift(...lost.filter((bytes) => bytes.length));
    [this.#unconfirmed, this.#inputEnd, this.#isReady] = [[], input, true];
    this.#resize();
    this.#sendInput();
  }
}
