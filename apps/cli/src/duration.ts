import { InvalidArgumentError } from 'commander';
import parse from 'parse-duration';

/** The library skips what it does not know and reads a bare number as milliseconds, so `30` or `1m3o` would pass. */
const WELL_FORMED = /^\s*(0|(\d+(\.\d+)?\s*(ms|s|m|h|d)\s*)+)$/;

/** In milliseconds. */
export function parseDuration(text: string): number {
  if (WELL_FORMED.test(text)) return Math.round(parse(text)!);
  throw new InvalidArgumentError('Give a duration with its unit, such as 500ms, 30s, 5m or 1h30m.');
}

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
  ['s', 1],
] as const;

/** To its two largest units. */
export function formatDuration(durationMs: number): string {
  if (durationMs < 1000) return `${Math.max(0, Math.floor(durationMs))}ms`;
  if (durationMs < 10_000) return `${Math.floor(durationMs / 100) / 10}s`;
  let seconds = Math.floor(durationMs / 1000);
  const parts = UNITS.filter(([, size]) => size <= seconds)
    .slice(0, 2)
    .map(([unit, size]) => {
      const count = Math.floor(seconds / size);
      seconds -= count * size;
      return count > 0 ? `${count}${unit}` : '';
    });
  return parts.join('');
}

export const ageOf = (time: string): string => formatDuration(Date.now() - Date.parse(time));
