// Polls status.json and draws the stream that the address's fragment names, or else all of them.

import {chart} from "./chart.js";
import {positions, snapshot, tables} from "./details.js";
import {h, patch} from "./dom.js";
import {flow} from "./flow.js";
import {count, duration, elapsed, plural, size, stateName, stateTone, text} from "./format.js";
import {headroomTone, lagTone, overview, tally} from "./overview.js";

const main = document.getElementById("main"), filter = document.getElementById("filter");
let status = null, unreachable = false, pointer = null;

const selected = () => status?.streams.find(stream => status.streams.length === 1 || stream.name === location.hash.slice(1));
const since = time => elapsed((Date.parse(status.time) - Date.parse(time)) / 1000);

const figure = (name, [number, unit], note, tone = "") => h("div", `figure ${tone}`,
  h("span", "", name), h("b", "", number, h("small", "", unit)), h("span", "note", note));

function headroom(source) {
  const {headroom_seconds: left, retention_seconds: kept, never_expires: forever} = source;
  if (left == null) return figure("Purge headroom", [forever ? "∞" : "–", ""], forever ? "the binlog never expires" : "retention unknown");
  return figure("Purge headroom", duration(left), `of ${text(duration(kept))} of binlog`, headroomTone(source));
}

const figures = stream => h("section", "card figures",
  figure("Lag", duration(stream.lag_seconds), "commit to destination", lagTone(stream)),
  figure("Throughput", [count(stream.rows_per_second), "rows/s"], `into ${plural(stream.sinks.length, "sink")}`),
  figure("Binlog", size(stream.source.bytes_per_second).map((part, i) => i ? `${part}/s` : part), `${text(size(stream.source.bytes))} read`),
  headroom(stream.source));

const notice = (tone, title, when, message) => h("section", `card notice ${tone}`,
  h("div", "heading", h("h2", "", title), h("span", "note end", when)), h("p", "", message));

function lastError({last_error: error, state}) {
  return notice(stateTone(state) === "good" ? "idle" : stateTone(state), "Last error",
    state === "sink-away" ? "ongoing" : `${since(error.time)} ago`, h("code", "", error.message));
}

function streamView(stream) {
  const history = stream.history ?? {lag_seconds: [], rows_per_second: []};
  return [
    h("div", "title", h("h1", "", stream.name), h("span", `pill ${stateTone(stream.state)}`, stateName(stream.state)),
      h("span", "note end", `started ${since(stream.started)} ago`)),
    stream.state === "paused" && notice("warn", "Paused", stream.paused_since ? `for ${since(stream.paused_since)}` : "",
      "Changes wait in the source's binlog until you run millrace resume. Watch the purge headroom."),
    stream.last_error && !stream.ready && lastError(stream),
    figures(stream),
    flow(stream),
    stream.snapshot && snapshot(stream),
    h("div", "pair",
      chart({title: "Lag", kind: "lag", values: history.lag_seconds, least: 0.1, label: n => text(duration(n)), pointer}),
      chart({title: "Rows per second", kind: "rows", values: history.rows_per_second, least: 10, label: count, pointer})),
    h("div", "pair", tables(stream), positions(stream)),
    stream.verify?.last?.tables && notice("warn", "Verification", `${since(stream.verify.last.finished)} ago`,
      stream.verify.last.tables.map(({table, verdict, repairs}) => `${table}: ${verdict}, ${plural(repairs, "repair")}`).join("; ")),
    stream.verify?.error && notice("warn", "Verification failed", "", stream.verify.error),
    stream.unseen_xa_commits > 0 && notice("warn", "Rows not delivered", "",
      `${plural(stream.unseen_xa_commits, "XA transaction")} prepared before the stream's start committed after it. The log names each.`),
    stream.last_error && stream.ready && lastError(stream),
  ];
}

function render() {
  const stream = selected(), several = status?.streams.length > 1;
  document.title = unreachable ? "No answer · Millrace" : stream ? `${stream.name}: ${stateName(stream.state)} · Millrace` : "Millrace";
  main.classList.toggle("stale", unreachable);
  filter.hidden = !several || Boolean(stream);
  patch(document.getElementById("streams"), several && stream ? [h("a", {href: "#"}, "All streams"), ...tally(status.streams)] : []);
  patch(main, [
    unreachable && notice("bad offline", "Millrace is not responding", status && `last heard at ${new Date(status.time).toLocaleTimeString()}`,
      "The process has stopped or cannot be reached. This page keeps trying."),
    status?.reload?.error && notice("warn", "The new configuration was rejected; the streams keep running unchanged", `${since(status.reload.time)} ago`,
      h("code", "", status.reload.error)),
    ...stream ? streamView(stream) : several ? overview(status.streams, filter.value) :
      [status && notice("idle", "Standing by", "", "This process runs no stream at the moment.")],
  ].filter(Boolean));
}

async function refresh() {
  const asked = selected()?.name ?? "";
  try {
    const response = await fetch(`status.json?brief&history=${encodeURIComponent(asked)}`, {signal: AbortSignal.timeout(10000)});
    status = await response.json();
    unreachable = false;
  } catch {
    unreachable = true;
  }
  if (!unreachable && (selected()?.name ?? "") !== asked) return refresh();
  render();
}

function point(event) {
  const box = event.type === "pointermove" && event.target.closest(".area")?.getBoundingClientRect();
  const at = box ? (event.clientX - box.left) / box.width : null;
  if (at !== pointer) {
    pointer = at;
    render();
  }
}

main.addEventListener("pointermove", point);
main.addEventListener("pointerleave", point);
filter.addEventListener("input", render);
addEventListener("hashchange", () => refresh().then(() => scrollTo(0, 0)));
for (;;) {
  if (!document.hidden || !status) await refresh();
  await new Promise(resolve => setTimeout(resolve, 1000));
}
