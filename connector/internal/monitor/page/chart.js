// An area chart of one value a second, stretched to the width of its card.

import {h, s} from "./dom.js";
import {elapsed} from "./format.js";

const spans = [60, 120, 240, 600];

// ceiling returns a round number at or above n whose half is round too.
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * [1, 2, 3, 4, 6, 8, 10].find(step => step * unit >= n);
}

// pointer is where the mouse is over either chart, from 0 to 1, or null.
export function chart({title, kind, values, least, label, pointer}) {
  const span = spans.find(span => span >= values.length) ?? values.length;
  const peak = Math.max(0, ...values), top = ceiling(Math.max(peak, least));
  const x = i => span - (values.length - 1 - i), y = value => (100 - 100 * value / top).toFixed(2);
  const line = values.map((value, i) => `${i ? "L" : "M"}${x(i)} ${y(value)}`).join("");
  const ago = pointer == null ? -1 : Math.round((1 - pointer) * span), picked = values[values.length - 1 - ago];
  return h("section", `card chart ${kind}`,
    h("div", "heading", h("h2", "", title),
      h("span", "note end", picked == null ? `peak ${label(peak)}` : `${label(picked)}, ${elapsed(ago)} ago`)),
    h("div", "plot",
      h("div", "scale", [top, top / 2, 0].map(value => h("span", "", label(value)))),
      s("svg", {class: "area", viewBox: `0 0 ${span} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}, peak ${label(peak)}`},
        s("linearGradient", {id: `fade-${kind}`, x2: 0, y2: 1}, s("stop", {"stop-opacity": 0.3}), s("stop", {offset: 1, "stop-opacity": 0.02})),
        s("path", {class: "grid", d: `M0 0H${span}M0 50H${span}M0 100H${span}`}),
        line && [s("path", {fill: `url(#fade-${kind})`, d: `${line}V100H${x(0)}Z`}), s("path", {class: "line", d: line})],
        picked != null && s("path", {class: "cursor", d: `M${span - ago} 0V100`})),
      h("div", "times", [`${elapsed(span)} ago`, `${elapsed(span / 2)} ago`, "now"].map(time => h("span", "", time)))));
}
