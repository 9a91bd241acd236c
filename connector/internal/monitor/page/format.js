// Quantities are [number, unit], so that the two can be styled apart.

const digits = n => n.toLocaleString("en-US", {maximumFractionDigits: n < 100 ? 1 : 0});

export const whole = n => Math.round(n).toLocaleString("en-US");
export const percent = share => `${share < 0.1 ? digits(share * 100) : whole(share * 100)}%`;
export const text = ([number, unit]) => `${number} ${unit}`;
export const plural = (n, thing) => `${whole(n)} ${thing}${n === 1 ? "" : "s"}`;

const compact = new Intl.NumberFormat("en-US", {notation: "compact", maximumSignificantDigits: 3});
export const count = n => n < 10 ? digits(n) : n < 1e5 ? whole(n) : compact.format(n);

export function duration(seconds) {
  if (seconds <= 0) return ["0", "s"];
  if (seconds < 1) return [whole(seconds * 1000), "ms"];
  if (seconds < 120) return [digits(seconds), "s"];
  if (seconds < 7200) return [digits(seconds / 60), "min"];
  if (seconds < 172800) return [digits(seconds / 3600), "h"];
  return [digits(seconds / 86400), "days"];
}

// elapsed is for a time that ticks, where fractions of a second are noise.
export const elapsed = seconds => text(duration(seconds < 120 ? Math.round(seconds) : Math.round(seconds / 60) * 60));

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return [power ? digits(bytes / 1024 ** power) : whole(bytes), units[power]];
}

const states = {
  "starting": ["Starting", "idle"],
  "streaming": ["Streaming", "good"],
  "source-away": ["Source unavailable", "bad"],
  "sink-away": ["Sink unavailable", "warn"],
  "paused": ["Paused", "idle"],
  "failed": ["Failed", "bad"],
  "delivering": ["Delivering", "good"],
  "retrying": ["Retrying", "warn"],
  "fallback": ["To fallback", "warn"],
  "draining": ["Draining", "warn"],
  "waiting": ["Waiting", "bad"],
  "stuck": ["Stuck", "bad"],
  "stopped": ["Stopped", "idle"],
};
export const stateName = state => states[state][0];
export const stateTone = state => states[state][1];
