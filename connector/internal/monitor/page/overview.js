// The table of all streams, worst first.

import {h} from "./dom.js";
import {count, duration, plural, stateName, stateTone, text, whole} from "./format.js";

export const lagTone = ({lag_seconds: lag}) => lag > 60 ? "bad" : lag > 5 ? "warn" : "";

export const headroomTone = ({headroom_seconds: left, retention_seconds: kept}) =>
  left == null ? "" : left <= kept / 4 ? "bad" : left < kept / 2 ? "warn" : "";

const weights = {bad: 3, warn: 2, idle: 1, good: 0, "": 0};

// A state weighs more than a figure of its tone, and a failure more than any other state.
const severity = stream => stream.state === "failed" ? 8 :
  Math.max(2 * weights[stateTone(stream.state)], 2 * weights[lagTone(stream)] - 1, 2 * weights[headroomTone(stream.source)] - 1);

// Only a lag that matters orders rows, so that healthy ones stay where they are.
const lag = stream => lagTone(stream) ? stream.lag_seconds : 0;
const byName = new Intl.Collator("en", {numeric: true}).compare;
const worstFirst = (a, b) => severity(b) - severity(a) || lag(b) - lag(a) || byName(a.name, b.name);

// tally counts the streams in each state, worst first.
export function tally(streams) {
  return [...Map.groupBy(streams.toSorted(worstFirst), stream => stream.state)].map(([state, its]) =>
    h("span", `pill ${stateTone(state)}`, `${whole(its.length)} ${stateName(state).toLowerCase()}`));
}

function remark({ready, last_error: error, snapshot, source}) {
  if (!ready && error) return error.message;
  return snapshot ? `copying ${snapshot.table}, ${plural(snapshot.tables_left, "table")} left` : source.address ?? "";
}

const headroom = ({headroom_seconds: left, never_expires: forever}) => left != null ? text(duration(left)) : forever ? "∞" : "–";

const row = stream => h("tr", "",
  h("td", "name", h("a", {href: `#${stream.name}`}, stream.name)),
  h("td", `state ${stateTone(stream.state)}`, stateName(stream.state)),
  h("td", lagTone(stream), text(duration(stream.lag_seconds))),
  h("td", "wide", count(stream.rows_per_second)),
  h("td", `wide ${headroomTone(stream.source)}`, headroom(stream.source)),
  h("td", {class: "wide remark", title: remark(stream)}, remark(stream)));

// overview shows the streams that have each word of the filter in their name, state or remark.
export function overview(streams, filter) {
  const words = filter.toLowerCase().split(/\s+/);
  const shown = streams.filter(stream => {
    const about = `${stream.name} ${stateName(stream.state)} ${remark(stream)}`.toLowerCase();
    return words.every(word => about.includes(word));
  });
  const rate = streams.reduce((sum, stream) => sum + stream.rows_per_second, 0);
  return [
    h("div", "title", h("h1", "", plural(streams.length, "stream")), tally(streams), h("span", "note end", `${count(rate)} rows/s`)),
    h("section", "card overview",
      h("table", "",
        h("thead", "", h("tr", "", h("th", "name", "Stream"), h("th", "name", "State"), h("th", "", "Lag"),
          h("th", "wide", "Rows/s"), h("th", "wide", "Purge headroom"), h("th", "wide remark", "Source or error"))),
        h("tbody", "", shown.sort(worstFirst).map(row))),
      shown.length === 0 && h("p", "empty", "No stream matches the filter.")),
  ];
}
