// The stretch of time that the user has marked.

import { setUi } from "../ui.js";

/** Widened to whole steps of the chart, and to whole seconds. */
export function select(history, one, other) {
  const step = Math.max(history.step, 1);
  const start = Math.floor(Math.floor(Math.min(one, other) / step) * step);
  const end = Math.ceil(Math.min(Math.ceil(Math.max(one, other) / step) * step, history.end));
  setUi({ selection: { start, end: Math.max(end, start + 1) }, notice: null });
}

export function clearSelection() {
  const typing = document.activeElement.closest("form");
  setUi({ selection: null, anchor: null, dragging: false, notice: null });
  if (typing) document.querySelector(".plot").focus({ preventScroll: true });
}

export function focusLabel() {
  document.getElementById("label")?.focus();
}
