import { availableParallelism, cpus } from 'node:os';

export const machine = () => `${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}`;

export function percentile(values, fraction) {
  const sorted = values.toSorted((a, b) => a - b);
  return Number(sorted[Math.min(sorted.length - 1, Math.floor(fraction * sorted.length))].toFixed(2));
}
