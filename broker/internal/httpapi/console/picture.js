// A drain, drawn: where its data goes, and how fast it has gone.
import { svg } from "./dom.js";
import { duration, percent, plural, rate, size } from "./format.js";

const width = 680, box = { width: 200, height: 62, gap: 12 }, mostBoxes = 8;

function receiver(node, share, y) {
  const what = share ? `${size(share.bytes_left)} to come, ${plural(share.replicas, "replica")}` : `holds ${size(node.bytes)}`;
  const remark = !node.up ? "down" : share ? `disk ${percent(share.disk_use_after)} after` : "";
  return svg("g", { class: `box ${share ? "receiver" : ""} ${node.up ? "" : "down"}`, transform: `translate(${width - box.width - 1} ${y})` },
    svg("rect", { width: box.width, height: box.height, rx: 10 }),
    svg("text", { x: 14, y: 26, class: "title" }, `node ${node.id}`),
    svg("text", { x: box.width - 14, y: 26, "text-anchor": "end" }, remark),
    svg("text", { x: 14, y: 46 }, what));
}

// tank is the leaving node, whose level falls with its backlog.
function tank(job, middle) {
  const w = 150, tall = 170, level = (tall - 8) * (job.bytes_left / Math.max(job.bytes_total, 1));
  return svg("g", { class: "box", transform: `translate(1 ${middle - tall / 2})` },
    svg("rect", { width: w, height: tall, rx: 12 }),
    svg("rect", { class: "water", x: 4, y: tall - 4 - level, width: w - 8, height: level, rx: 8 }),
    svg("g", { "text-anchor": "middle", transform: `translate(${w / 2} 0)` },
      svg("text", { y: 32, class: "title" }, `node ${job.node}`),
      svg("text", { y: 88, class: "large" }, size(job.bytes_left)),
      svg("text", { y: 130 }, plural(job.replicas_left, "replica")),
      svg("text", { y: 148 }, `leads ${job.leaders_left}`)));
}

// flow draws a stream to each receiver, as wide as its share of what is left.
export function flow(job, nodes) {
  const shares = new Map(job.receivers.map((r) => [r.node, r]));
  const others = nodes.filter((n) => shares.has(n.id) || (n.id !== job.node && !n.state.startsWith("drain")));
  const drawn = others.toSorted((a, b) => shares.has(b.id) - shares.has(a.id)).slice(0, mostBoxes).sort((a, b) => a.id - b.id);
  const stack = drawn.length * (box.height + box.gap) - box.gap, height = Math.max(stack, 170) + 44, middle = height / 2;
  const top = (i) => middle - stack / 2 + i * (box.height + box.gap);
  const breadth = (n) => (shares.has(n.id) ? Math.min(6 + 70 * (shares.get(n.id).bytes_left / Math.max(job.bytes_left, 1)), 44) : 0);
  let from = middle - drawn.reduce((sum, n) => sum + breadth(n), 0) / 2;
  const streams = drawn.map((n, i) => {
    const start = from + breadth(n) / 2, end = top(i) + box.height / 2, right = width - box.width - 1;
    const d = `M151 ${start}C315 ${start} 315 ${end} ${right} ${end}`;
    from += breadth(n);
    return shares.has(n.id) && svg("g", { class: "stream" }, svg("path", { d, "stroke-width": breadth(n) - 2 }), svg("path", { d, class: "drops" }));
  });
  const label = `Node ${job.node} has ${size(job.bytes_left)} left for ${plural(job.receivers.length, "receiver")}`;
  return svg("svg", { class: `flow ${job.state}`, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    streams, tank(job, middle), drawn.map((n, i) => receiver(n, shares.get(n.id), top(i))),
    others.length > drawn.length && svg("text", { x: width - 1, y: height - 4, "text-anchor": "end" }, `and ${plural(others.length - drawn.length, "more node")}`));
}

// chart draws samples of {at, rate, limit}, of which the limit is null while there is none.
export function chart(samples) {
  const w = 420, tall = 254, left = 88, top = 26, bottom = tall - 30;
  const end = samples.at(-1).at, span = Math.max(end - samples[0].at, 10000);
  const highest = Math.max(1024, ...samples.flatMap((s) => [s.rate, s.limit ?? 0]));
  const step = 2 ** Math.ceil(Math.log2(highest / 4)), steps = Math.floor(highest / step) + 1;
  const x = (at) => (w - 2 - (w - 2 - left) * ((end - at) / span)).toFixed(1);
  const y = (value) => (bottom - (bottom - top) * (value / (step * steps))).toFixed(1);
  const line = samples.map((s) => `${x(s.at)} ${y(s.rate)}`).join("L");
  const limit = samples.map((s, i) => (s.limit === null ? "" : samples[i - 1]?.limit == null ? `M${x(s.at)} ${y(s.limit)}` : `H${x(s.at)}V${y(s.limit)}`));
  return svg("svg", { class: "chart", viewBox: `0 0 ${w} ${tall}`, role: "img", "aria-label": `The rate over time, last ${rate(samples.at(-1).rate)}` },
    Array.from({ length: steps + 1 }, (_, i) => svg("g", { transform: `translate(0 ${y(i * step)})` },
      svg("path", { class: "grid", d: `M${left} 0H${w}` }),
      svg("text", { x: left - 8, y: 4, "text-anchor": "end" }, rate(i * step)))),
    svg("path", { class: "area", d: `M${x(samples[0].at)} ${bottom}L${line}V${bottom}Z` }),
    svg("path", { class: "limit", d: limit.join("") }),
    svg("path", { class: "line", d: `M${line}` }),
    svg("text", { x: w - 2, y: 12, "text-anchor": "end" }, "dashed: the limit"),
    svg("text", { x: left, y: tall - 10 }, `${duration(span / 1000)} before`),
    svg("text", { x: w - 2, y: tall - 10, "text-anchor": "end" }, new Date(end).toLocaleTimeString()));
}
