// The rate of each drain, for as long as this page has been open. Nodes keep no such record.

const mostSamples = 400; // about one for each pixel of the chart

const drains = new Map();

export function record(status) {
  const active = status.jobs.filter((job) => job.kind === "drain");
  for (const [node, drain] of drains) drain.over ||= !active.some((job) => job.node === node);
  for (const job of active) {
    if (drains.get(job.node)?.over ?? true) drains.set(job.node, { samples: [], gap: 0, over: false });
    const drain = drains.get(job.node), at = Date.now();
    // The newest sample is always the present. It is kept once it is a gap away from the one before.
    if (drain.samples.length > 1 && drain.samples.at(-1).at - drain.samples.at(-2).at < drain.gap) drain.samples.pop();
    drain.samples.push({ at, rate: job.rate, limit: job.rate_limit });
    if (drain.samples.length > mostSamples) {
      drain.samples = drain.samples.filter((_, i) => i % 2 === 0);
      drain.gap = (at - drain.samples[0].at) / drain.samples.length;
    }
  }
}

export const samplesOf = (node) => drains.get(node)?.samples ?? [];
