import { availableParallelism, cpus } from 'node:os';

export const machine = () => `${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}`;

export function percentile(values, fraction) {
  const sorted = values.toSorted((a, b) => a - b);
  return Number(sorted[Math.min(sorted.length - 1, Math.floor(fraction * sorted.length))].toFixed(2));
}

export const median = (values) => percentile(values, 0.5);
export const round = (value, digits = 2) => Number(value.toFixed(digits));
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** The monotonic clock, which all the processes of a machine share. */
export const nowMs = () => Number(process.hrtime.bigint()) / 1e6;
