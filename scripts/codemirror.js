// What the Editor tab uses of CodeMirror. browser_libraries.py bundles it as the global `CodeMirror`.
export { basicSetup } from "codemirror";
export { indentWithTab } from "@codemirror/commands";
export { indentUnit, LanguageDescription, syntaxHighlighting } from "@codemirror/language";
export { languages } from "@codemirror/language-data";
export { openSearchPanel } from "@codemirror/search";
export { EditorState } from "@codemirror/state";
export { EditorView, keymap } from "@codemirror/view";
export { classHighlighter } from "@lezer/highlight";
