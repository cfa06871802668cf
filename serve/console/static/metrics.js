// Reads /metrics.

/** @typedef {{atMs: number, values: Map<string, number>}} Scrape values are by series, as in name{label="value"} */

/**
 * @param {string} text in Prometheus's format
 * @returns {Scrape}
 */
export function parseMetrics(text) {
  const samples = [...text.matchAll(/^((?:tarn|process)_.*) (\S+)$/gm)];
  return { atMs: performance.now(), values: new Map(samples.map(([, series, value]) => [series, Number(value)])) };
}

/**
 * Adds up a metric over its labels.
 * @param {Scrape} scrape
 * @param {string} name
 */
export function total({ values }, name) {
  let sum = 0;
  for (const [series, value] of values) {
    if (series === name || series.startsWith(`${name}{`)) sum += value;
  }
  return sum;
}

/**
 * Returns by how much the counters have grown since an earlier scrape, or since the start.
 * @param {Scrape} now
 * @param {Scrape | undefined} before
 */
export const growth = (now, before) => new Map([...now.values].map(([series, value]) => [series, value - (before?.values.get(series) ?? 0)]));

/**
 * Interpolates within a bucket, as Prometheus does.
 * @param {{boundMs: number, upTo: number}[]} buckets
 * @param {number} share
 */
function quantile(buckets, share) {
  const rank = share * buckets[buckets.length - 1].upTo;
  const at = buckets.findIndex(({ upTo }) => upTo >= rank);
  const [low, high] = [buckets[at - 1] ?? { boundMs: 0, upTo: 0 }, buckets[at]];
  return Number.isFinite(high.boundMs) ? low.boundMs + ((high.boundMs - low.boundMs) * (rank - low.upTo)) / (high.upTo - low.upTo) : low.boundMs;
}

/** @param {Map<string, number>} counters */
export function latencies(counters) {
  /** @type {Map<string, {boundMs: number, upTo: number}[]>} */
  const histograms = new Map();
  for (const [series, upTo] of counters) {
    const [, outcome, route, bound] = /^tarn_request_duration_seconds_bucket\{outcome="(.*)",route="(.*)",le="(.*)"\}$/.exec(series) ?? [];
    const name = `${route} ${outcome}`;
    if (route) histograms.set(name, [...(histograms.get(name) ?? []), { boundMs: Number(bound) * 1000, upTo }]);
  }
  return [...histograms].flatMap(([name, buckets]) => {
    const [route, outcome] = name.split(" ");
    const requests = buckets[buckets.length - 1].upTo;
    return requests > 0 ? { route, outcome, requests, medianMs: quantile(buckets, 0.5), p99Ms: quantile(buckets, 0.99) } : [];
  });
}
