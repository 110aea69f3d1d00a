// The Editor tab's tree of files. A folder is listed when it is opened. Paths stay quoted, as an address has them.
"use strict";

class FileTree {
  // The list of each open folder, and the size and time of each file that has been listed.
  #lists = new Map();
  versions = new Map();
  #current = "";

  // `choose` gets a file's path. It resolves to true if that is a link to a folder.
  constructor(element, url, choose) {
    Object.assign(this, { element, url, choose });
    this.#lists.set(element.dataset.root, element.querySelector("ul"));
  }

  async refresh() {
    for (const [path, list] of this.#lists) {
      if (list.isConnected) await this.#fill(path, list);
      else this.#lists.delete(path);
    }
  }

  // Opens the folders down to a file, and marks the file.
  async reveal(path) {
    this.#current = path;
    const rows = () => [...this.element.querySelectorAll("li[data-path]")];
    const nextFolder = () => rows().find((row) => path.startsWith(`${row.dataset.path}/`) && !row.querySelector("ul"));
    for (let row; (row = nextFolder()); ) await this.#toggle(row);
    for (const row of rows()) this.#mark(row);
  }

  #mark(row) {
    row.firstElementChild.ariaCurrent = row.dataset.path === this.#current ? "true" : null;
  }

  async #fill(path, list) {
    const remark = (textContent) => Object.assign(document.createElement("li"), { className: "hint", textContent });
    let rows;
    try {
      const { entries, has_more } = await (await request(`${this.url}folder?path=${path}`)).json();
      const known = new Map([...list.children].map((row) => [`${row.dataset.kind} ${row.dataset.path}`, row]));
      for (const entry of entries) this.versions.set(entry.path, `${entry.size} ${entry.modified}`);
      rows = entries.map((entry) => known.get(`${entry.kind} ${entry.path}`) ?? this.#row(entry));
      if (has_more || !rows.length) rows.push(remark(has_more ? "The Files tab lists the rest." : "No files"));
    } catch (error) {
      rows = [remark(error.message)];
    }
    // Rows that stay are not moved, so they keep the focus.
    const wanted = new Set(rows);
    for (const row of [...list.children]) if (!wanted.has(row)) row.remove();
    rows.forEach((row, index) => list.children[index] === row || list.insertBefore(row, list.children[index] ?? null));
  }

  #row({ name, path, kind }) {
    const row = this.element.querySelector("template").content.firstElementChild.cloneNode(true);
    const button = row.firstElementChild;
    Object.assign(row.dataset, { path, kind });
    button.title = button.querySelector("span").textContent = name;
    button.ariaExpanded = kind === "folder" ? "false" : null;
    button.onclick = async () => (button.ariaExpanded || (await this.choose(path))) && this.#toggle(row);
    this.#mark(row);
    return row;
  }

  async #toggle(row) {
    const open = row.querySelector("ul");
    row.firstElementChild.ariaExpanded = String(!open);
    if (open) return open.remove();

    const list = row.appendChild(Object.assign(document.createElement("ul"), { className: "plain-list" }));
    this.#lists.set(row.dataset.path, list);
    await this.#fill(row.dataset.path, list);
  }
}
