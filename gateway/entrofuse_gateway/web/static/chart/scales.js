// Where values and times fall on the chart, and where its ticks go.

import { timeFormat } from "../format.js";

const DAY = 86400;
const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const toSecond = timeFormat({ ...clock, second: "2-digit" });
const toMinute = timeFormat(clock);
const toDay = timeFormat({ day: "numeric", month: "short" });
const toMonth = timeFormat({ month: "short" });
const toYear = timeFormat({ year: "numeric" });

export function linear(from, to, first, last) {
  const scale = (value) => first + ((value - from) / (to - from)) * (last - first);
  scale.invert = (place) => from + ((place - first) / (last - first)) * (to - from);
  return scale;
}

export function extent(series) {
  const present = series.map((values) => values.filter((value) => value != null));
  return [Math.min, Math.max].map((pick) => pick(...present.map((values) => pick(...values))));
}

/** Round ticks that hold the main series, and the others as far as they do not flatten it. */
export function valueTicks(main, others) {
  let [low, high] = extent(main.some((series) => series.some((value) => value != null)) ? main : others);
  if (low > high) return [0, 1];
  const [least, most] = extent(others);
  const room = 2 * Math.max(high - low, Math.abs(high) / 4) || 1;
  [low, high] = [Math.max(Math.min(low, least), low - room), Math.min(Math.max(high, most), high + room)];
  if (low > 0 && low < high / 3) low = 0;
  const rough = (Math.max(high - low, Math.abs(high) / 1000) || 1) / 6;
  const step = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const first = Math.floor(low / step);
  const steps = Math.max(Math.ceil(high / step) - first, 1);
  return Number.isFinite(steps * step) ? Array.from({ length: steps + 1 }, (_, n) => (first + n) * step) : [0, 1];
}

/** At most about `most` ticks as `[time, words]`, on round times of the browser's zone. */
export function timeTicks(start, end, most) {
  const rough = (end - start) / most;
  const step = CLOCK_STEPS.find((size) => size >= rough);
  const ticks = step ? clockTicks(start, end, step) : calendarTicks(start, end, rough);
  return ticks.filter(([time]) => time >= start && time <= end);
}

function clockTicks(start, end, step) {
  const offset = (time) => new Date(time * 1000).getTimezoneOffset() * 60;
  const ticks = [];
  for (let local = Math.floor((start - offset(start)) / step) * step; local + offset(end) <= end; local += step) {
    const time = local + offset(local + offset(start));
    ticks.push([time, local % DAY === 0 ? toDay(time) : step < 60 ? toSecond(time) : toMinute(time)]);
  }
  return ticks;
}

function calendarTicks(start, end, rough) {
  const days = [1, 2, 4, 7, 14].find((size) => size * DAY >= rough);
  const months = [1, 2, 3, 4, 6, 12, 24, 60].find((size) => size * 30.5 * DAY >= rough);
  const date = new Date(start * 1000);
  date.setHours(0, 0, 0, 0);
  if (!days) date.setMonth(0, 1);
  const ticks = [];
  while (date / 1000 <= end) {
    ticks.push([date / 1000, (days ? toDay : date.getMonth() ? toMonth : toYear)(date / 1000)]);
    if (days) date.setDate(date.getDate() + days);
    else date.setMonth(date.getMonth() + months);
  }
  return ticks;
}
