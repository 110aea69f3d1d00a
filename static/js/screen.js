// An xterm.js screen in the portal's font and colours, which resizes with its element unless it `keepsSize`.
"use strict";

const SCREEN_COLOURS = {
  black: "#3f3f46", red: "#ff7b7b", green: "#5fd08a", yellow: "#f2bd5c",
  blue: "#8f9dff", magenta: "#d99bff", cyan: "#5fd4dc", white: "#d4d4d8",
  brightBlack: "#8b8b96", brightRed: "#ffa3a3", brightGreen: "#8fe6ae", brightYellow: "#ffd98f",
  brightBlue: "#b4bdff", brightMagenta: "#e9c2ff", brightCyan: "#97ebf0", brightWhite: "#ffffff",
  selectionBackground: "#8f9dff55",
};

async function openScreen(element, { keepsSize, ...options }) {
  const style = getComputedStyle(element);
  const fontFamily = style.getPropertyValue("--mono");
  // Cells are measured once, so the font has to load first.
  await document.fonts.load(`13px ${fontFamily}`).catch(() => {});

  const theme = { ...SCREEN_COLOURS, background: style.backgroundColor, foreground: style.color };
  const screen = new Terminal({ fontFamily, fontSize: 13, lineHeight: 1.15, theme, ...options });
  const fit = new FitAddon.FitAddon();
  screen.loadAddon(fit);
  screen.open(element);
  if (keepsSize) return screen;
  fit.fit();

  const observer = new ResizeObserver(() => element.offsetHeight && fit.fit());
  observer.observe(element);
  screen.loadAddon({ activate() {}, dispose: () => observer.disconnect() });
  return screen;
}

async function openOutputScreen(element, label) {
  const options = { convertEol: true, disableStdin: true, cursorInactiveStyle: "none", scrollback: 100_000 };
  const screen = await openScreen(element, options);
  screen.textarea.setAttribute("aria-label", label);
  // Nothing is typed here, so Tab moves on and Ctrl-C copies.
  screen.attachCustomKeyEventHandler((event) => event.shiftKey && event.key.startsWith("Page"));
  screen.write("\x1b[?25l");
  return screen;
}

function writeRemark(screen, text) {
  screen.write(`\x1b[0m\x1b[90m[${text}]\x1b[0m\r\n`);
}
