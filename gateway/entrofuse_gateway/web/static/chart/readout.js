// The box that gives the numbers, flags and label at the cursor.

import { h } from "../dom.js";
import { number, sentence, stateWords, when } from "../format.js";

const MAX_SOURCES = 10;

export function readout(site, history, layout, index) {
  const { fused, first, step } = history;
  const start = first + index * step;
  const during = (span) => span.start < start + step && span.end > start;
  const flags = history.flags.filter(during);
  const row = (key, name, value) => h("div.line", h("span", key, name), h("b", value));
  const flagged = (source) => flags.some((flag) => flag.source.name === source.name);
  const sources = layout.sources.toSorted((a, b) => flagged(b) - flagged(a)).slice(0, MAX_SOURCES);
  const detailed = !layout.entropy && fused.value[index] != null;
  const at = layout.across(index);
  const side = at > layout.width / 2 ? { right: `${layout.width - at + 14}px` } : { left: `${at + 14}px` };
  return h(
    "div.readout",
    { style: { top: `${layout.top}px`, ...side } },
    h("small", when(site, start)),
    row(h("i.key.fused"), fused.distrusted[index] >= 0.5 ? "Fused, not trusted" : "Fused", number(layout.main[index])),
    detailed && row(h("i.key.interval"), "95 % interval", `${number(fused.low[index])} – ${number(fused.high[index])}`),
    detailed && step > site.window && row(h("i.key"), "Highest window", number(fused.max[index])),
    sources.map(({ colour, name, values }) => row(h("i.key", { style: { background: colour } }), name, number(values[index]))),
    flags.slice(0, 3).map((flag) => h("p.doubt", `${flag.source.name}: ${stateWords(flag.state)}. ${sentence(flag.reason)}`)),
    history.annotations.filter(during).slice(0, 1).map(({ label }) => h("p.labelled", `Label: ${label}`)),
  );
}
