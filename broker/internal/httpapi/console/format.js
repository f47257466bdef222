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
  const rest = (n, unit) => (n === 0 ? "" : ` ${n} ${unit}`);
  return m === 0 ? `${s} s` : hours === 0 ? `${m} min${rest(s % 60, "s")}` : `${hours} h${rest(m % 60, "min")}`;
}

export const percent = (share) => `${Math.floor(100 * share)}%`;

export function time(at) {
  const date = new Date(at);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

// timestamp writes a date for the API. It keeps the browser's zone, so that a refusal names the hour that was typed.
export function timestamp(date) {
  const east = -date.getTimezoneOffset(), twoDigits = (n) => String(Math.floor(n)).padStart(2, "0");
  const zone = `${east < 0 ? "-" : "+"}${twoDigits(Math.abs(east) / 60)}:${twoDigits(Math.abs(east) % 60)}`;
  return new Date(date.getTime() + 60000 * east).toISOString().replace("Z", zone);
}
