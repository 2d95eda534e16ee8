// SVG paths of series. A gap stays a gap, unless it is only the pause of a sensor that reports at intervals.

/** The indices that have values, in unbroken runs. */
export function runs(values) {
  const present = [...values.keys()].filter((index) => values[index] != null);
  const gaps = present.slice(1).map((index, place) => index - present[place]);
  const usual = gaps.length > 2 ? gaps.toSorted((a, b) => a - b)[gaps.length >> 1] : 1;
  const found = [];
  present.forEach((index, place) => {
    if (!place || gaps[place - 1] > 1.5 * usual) found.push([]);
    found.at(-1).push(index);
  });
  return found;
}

/** The parts of a run in which `holds` does. */
export function stretches(run, holds) {
  const found = [[]];
  for (const index of run) {
    if (holds(index)) found.at(-1).push(index);
    else found.push([]);
  }
  return found.filter((part) => part.length);
}

// Browsers give up on a path with enormous coordinates.
const pixel = (place) => Math.round(Math.min(Math.max(place, -1e4), 1e4) * 10) / 10;
const points = (run, values, x, y) => run.map((index) => `${pixel(x(index))},${pixel(y(values[index]))}`).join("L");

/** A lone value becomes a dot, by the line's round cap. */
export function line(values, x, y, among = runs(values)) {
  return among.map((run) => `M${points(run, values, x, y)}h0`).join("");
}

export function band(low, high, x, y) {
  return runs(low)
    .map((run) => `M${points(run, high, x, y)}L${points(run.toReversed(), low, x, y)}Z`)
    .join("");
}
