// A small line of the latest values, without axes.

import { h } from "../dom.js";
import { band, line } from "./paths.js";
import { extent, linear } from "./scales.js";

export function sparkline(trend) {
  const values = trend.slice(trend.findIndex((value) => value != null));
  if (values.length < 3) return null;
  const [low, high] = extent([values]);
  const margin = Math.max(high - low, Math.abs(high) / 5, 1e-9) / 2; // so that noise on a steady value looks steady
  const x = linear(0, values.length - 1, 0, 100);
  const y = linear((low + high) / 2 - margin, (low + high) / 2 + margin, 32, 2);
  const floor = values.map((value) => (value == null ? null : y.invert(40)));
  return h(
    "svg.sparkline",
    { viewBox: "0 0 100 40", preserveAspectRatio: "none", "aria-hidden": true },
    h("path.band", { d: band(floor, values, x, y) }),
    h("path.trace", { d: line(values, x, y) }),
  );
}
