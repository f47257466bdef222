// Figures as people read them. What is not known is a dash.

const unknown = "–";

export const count = (n) => (n == null ? unknown : n.toLocaleString("en"));

export const plural = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;

export function size(bytes) {
  if (bytes == null) return unknown;
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 6), value = bytes / 1024 ** power;
  return `${+value.toFixed(value < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

export const rate = (bytes) => (bytes == null ? "unlimited" : `${size(bytes)}/s`);

export function duration(seconds) {
  if (seconds == null) return unknown;
  if (seconds > 0 && seconds < 1) return `${+(seconds * 1000).toPrecision(3)} ms`;
  if (seconds < 10) return `${+seconds.toFixed(1)} s`;
  const s = Math.round(seconds), m = Math.floor(s / 60), hours = Math.floor(m / 60);
  return m === 0 ? `${s} s` : hours === 0 ? `${m} min ${s % 60} s` : `${hours} h ${m % 60} min`;
}

export const percent = (share) => `${Math.floor(100 * share)}%`;

export function time(at) {
  const date = new Date(at);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}
