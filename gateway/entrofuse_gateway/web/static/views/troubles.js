// The list of what needs a person.

import { usualSpan } from "../chart/range.js";
import { h } from "../dom.js";
import { ago, channelOf, seconds, sentence } from "../format.js";
import { link } from "../route.js";
import { pill, some } from "./parts.js";

export function troubleList(site, troubles, step) {
  return some("troubles", troubles, step, (shown) =>
    h(
      "ul.rows",
      shown.map((trouble) => entry(site, trouble)),
    ),
  );
}

export const troubleName = ({ node, sensor }) => (sensor == null ? node : `${node} / ${sensor}`);

function entry(site, trouble) {
  const { zone, node, channels, state, reason, since } = trouble;
  const age = since && seconds(site.now) - seconds(since);
  const usual = usualSpan(
    site,
    site.zones.find(({ name }) => name === zone),
  );
  const span = age > 0.9 * usual ? Math.round(age * 1.5) : null; // the chart should show how it began
  const href = channels.length
    ? link("zone", { name: zone, channel: channels[0], span })
    : link("node", { name: node });
  const titles = channels.map((channel) => channelOf(site, channel).title);
  const time = since && `${state === "offline" ? "last seen" : "began"} ${ago(site, since)}`;
  return h(
    "li",
    h(
      "a.row",
      { href },
      h("div.line", h("strong", troubleName(trouble)), pill(state)),
      h("p", sentence(reason)),
      h("small", [zone, titles.join(", "), time].filter(Boolean).join(" · ")),
    ),
  );
}
