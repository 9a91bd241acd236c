// The source, the four stages and the sinks, with the animated flow between them.

import {h, s} from "./dom.js";
import {count, duration, percent, plural, size, stateName, stateTone, text} from "./format.js";

const jobs = {receive: "read and verify", parse: "order and filter", decode: "rows to records", store: "commit batches"};

const verdicts = {
  receive: "Waiting for the binlog: the source or the network is the bottleneck.",
  parse: "The parser is the bottleneck.",
  decode: "Decoding is the bottleneck. More cores would help.",
  store: "A sink is the bottleneck.",
};

// pace has few steps, because each change restarts an animation.
const pace = rows => rows <= 0 ? "still" : rows < 100 ? "slow" : rows < 10000 ? "steady" : "fast";

const channel = (speed, tone = "") => h("div", {class: `channel ${tone}`, "data-pace": speed, "aria-hidden": true});

const arc = (kind, from, share) => s("circle", {
  class: kind, r: 44, pathLength: 100, "stroke-dasharray": `${(share * 100).toFixed(1)} 100`, "stroke-dashoffset": (-from * 100).toFixed(1),
});

function stage(stage, speed, isBottleneck) {
  const job = stage.workers > 1 ? plural(stage.workers, "worker") : jobs[stage.name];
  return h("div", {class: isBottleneck ? "stage bottleneck" : "stage", "data-stage": stage.name},
    h("div", {class: "wheel", "data-pace": speed},
      s("svg", {class: "paddles", viewBox: "-50 -50 100 100"}, s("circle", {r: 34, pathLength: 96})),
      s("svg", {class: "gauge", viewBox: "-50 -50 100 100"},
        arc("track", 0, 1), arc("blocked", stage.busy, stage.blocked), arc("busy", 0, stage.busy)),
      h("b", {title: "Share of time spent working"}, percent(stage.busy))),
    h("div", "caption", h("strong", "", stage.name), h("small", "", stage.blocked >= 0.01 ? `${percent(stage.blocked)} blocked` : job)),
    isBottleneck && h("span", "flag", "bottleneck"));
}

const terminal = (name, tone, state, ...lines) => h("div", `terminal ${tone}`,
  h("strong", "", name), h("span", "state", state), lines.filter(Boolean).map(line => h("small", "", line)));

function source({source, state}) {
  const [tone, label] = source.connected ? ["good", "Connected"] : state === "source-away" ? ["bad", "Unavailable"] : ["idle", "Not connected"];
  return terminal(source.server ?? "Source", tone, label, source.address, source.outages > 0 && plural(source.outages, "outage"));
}

function sink(sink) {
  const troubles = [sink.retries > 0 && `${count(sink.retries)} retried`, sink.missed > 0 && `${count(sink.missed)} missed`];
  const speed = sink.state === "draining" ? "fast" : sink.ready ? pace(sink.rows_per_second) : "still";
  return h("div", "branch", channel(speed, sink.ready ? "" : "dry"),
    terminal(sink.name, stateTone(sink.state), stateName(sink.state),
      sink.lag_seconds > 0 ? `${text(duration(sink.lag_seconds))} behind` : "up to date",
      sink.fallback?.position && `${text(size(sink.fallback.bytes))} of ${text(size(sink.fallback.max_bytes))}`,
      troubles.filter(Boolean).join(", ")));
}

function verdict(stream) {
  const waiting = stream.sinks.find(sink => sink.wait);
  if (waiting) return `Encoding for ${waiting.name} is waiting for ${waiting.wait.service}.`;
  const diverted = stream.sinks.find(sink => sink.state === "fallback");
  if (diverted && stream.source.connected) return `Changes for ${diverted.name} wait safely on disk.`;
  if (stream.bottleneck) return verdicts[stream.bottleneck];
  if (!stream.ready) return "Nothing flows.";
  return stream.rows_per_second > 0 ? "Keeping up with the source." : "Waiting for changes.";
}

export function flow(stream) {
  const speed = pace(stream.rows_per_second), tone = stream.source.connected ? "" : "dry";
  return h("section", "card",
    h("div", "heading", h("h2", "", "Pipeline"), h("span", "note", verdict(stream)),
      h("span", "legend", h("span", "busy", "busy"), h("span", "blocked", "blocked"))),
    h("div", "flow",
      source(stream),
      stream.stages.map(each => [channel(speed, tone), stage(each, speed, each.name === stream.bottleneck)]),
      channel(speed, `${tone} last`),
      h("div", "sinks", stream.sinks.map(sink))));
}
