// The cards below the charts, and the snapshot's.

import {h, s} from "./dom.js";
import {count, elapsed, percent, plural, size, text, whole} from "./format.js";

const operations = ["inserts", "updates", "deletes", "copied"];
const total = table => operations.reduce((sum, operation) => sum + table[operation], 0);

// bar draws parts, each [class, share], side by side.
function bar(parts, title) {
  let x = 0;
  return s("svg", {class: "bar", viewBox: "0 0 1 1", preserveAspectRatio: "none"}, s("title", "", title),
    parts.map(([kind, share]) => s("rect", {class: kind, x: (x += share) - share, width: share, height: 1})));
}

export function snapshot({snapshot}) {
  // The total is an estimate, and the snapshot may exceed it.
  const share = Math.min(snapshot.rows / Math.max(snapshot.estimated_rows, 1), 0.99);
  const left = (snapshot.estimated_rows - snapshot.rows) / snapshot.rows_per_second;
  const facts = [
    `${whole(snapshot.rows)} of about ${whole(snapshot.estimated_rows)} rows`, `${count(snapshot.rows_per_second)} rows/s`,
    left > 0 && isFinite(left) && `about ${elapsed(left)} to go`, `${plural(snapshot.tables_left, "table")} left`,
    snapshot.waits && `waiting: ${snapshot.waits}`,
  ];
  return h("section", "card snapshot",
    h("div", "heading", h("h2", "", "Snapshot"), h("code", "", snapshot.table), h("b", "end", percent(share))),
    bar([["copied", share]], percent(share)),
    h("p", "note", facts.filter(Boolean).join(" · ")));
}

export function tables(stream) {
  // Sinks may filter differently, so each table shows the one that took most.
  const byName = new Map();
  for (const table of stream.sinks.flatMap(sink => sink.tables).sort((a, b) => total(a) - total(b))) {
    byName.set(JSON.stringify([table.database, table.table]), table);
  }
  const all = [...byName.values()].sort((a, b) => total(b) - total(a));
  const row = table => h("tr", "",
    h("td", "name", h("span", "", table.database && `${table.database}.`), h("bdi", "", table.table)),
    h("td", "mix", bar(operations.map(kind => [kind, table[kind] / Math.max(total(all[0]), 1)]),
      operations.map(kind => `${whole(table[kind])} ${kind}`).join(", "))),
    h("td", "", count(table.rows_per_second)), h("td", "", count(total(table))), h("td", "size", text(size(table.bytes))));
  return h("section", "card tables",
    h("div", "heading", h("h2", "", "Tables"), h("span", "legend", operations.map(kind => h("span", kind, kind)))),
    all.length === 0 ? h("p", "empty", "No rows since the start.") : h("div", "scroll", h("table", "",
      h("thead", "", h("tr", "", h("th", "name", "Table"), h("th", "mix"), h("th", "", "Rows/s"), h("th", "", "Rows"), h("th", "size", "Size"))),
      h("tbody", "", all.map(row)))));
}

const place = (name, position, gtids) => position && h("div", "place",
  h("span", "", name), h("code", "", position), gtids && h("code", "gtids", gtids));

const topic = ({name, offsets}) => h("div", "topic", h("code", "", name),
  h("span", "offsets", Object.entries(offsets).map(([partition, offset]) =>
    h("code", {title: `Partition ${partition}`}, h("i", "", partition), whole(offset)))));

export function positions({source, sinks}) {
  const places = [
    place("Binlog end", source.position, source.gtids),
    ...sinks.flatMap(sink => [place(`${sink.name} fallback`, sink.fallback?.position), place(sink.name, sink.position, sink.gtids)]),
  ].filter(Boolean);
  return h("section", "card positions",
    h("div", "heading", h("h2", "", "Positions")),
    places.length === 0 ? h("p", "empty", "None yet.") : h("div", "scroll", places,
      sinks.filter(sink => sink.topics).map(sink => [h("h3", "", `Offsets in ${sink.name}`), sink.topics.map(topic)])));
}
