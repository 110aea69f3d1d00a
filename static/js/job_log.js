// <job-log>: the log of a pull, an import or a build. It asks for more until the job has ended.
"use strict";

class JobLog extends HTMLElement {
  static TAIL_BYTES = 2 * 1024 * 1024;
  static PAUSE_MILLISECONDS = 400;

  screen;
  #following;

  connectedCallback() {
    this.#following ??= this.#follow();
  }

  async #follow() {
    this.screen = await openOutputScreen(this, "Log");
    let [offset, failures] = [-JobLog.TAIL_BYTES, 0];
    while (true) {
      const page = await this.#read(offset);
      failures = page ? 0 : failures + 1;
      if (page) {
        if (offset < 0 && page.start > 0) writeRemark(this.screen, "Earlier output is in the download.");
        await new Promise((done) => this.screen.write(page.text, done));
        offset = page.end;
        if (page.has_more) continue;
        if (page.has_ended) return;
      }
      await new Promise((done) => setTimeout(done, page ? JobLog.PAUSE_MILLISECONDS : retryDelay(failures)));
    }
  }

  #read(offset) {
    return request(`${this.getAttribute("src")}?offset=${offset}`).then((response) => response.json()).catch(() => null);
  }
}

customElements.define("job-log", JobLog);
