// The processor time and memory of processes and their descendants, from Linux's /proc.
import { readFileSync } from 'node:fs';

const TICKS_PER_SECOND = 100;

function read(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch (error) {
    // A database's helper may have ended since its parent listed it.
    if (error.code === 'ENOENT' || error.code === 'ESRCH') return '';
    throw error;
  }
}

const family = (pid) => [pid, ...(read(pid, `task/${pid}/children`).match(/\d+/g) ?? []).flatMap(family)];
const total = (pids, measure) => pids.flatMap(family).reduce((sum, pid) => sum + measure(pid), 0);

export const cpuMs = (pids) =>
  total(pids, (pid) => {
    const stat = read(pid, 'stat');
    const [user = 0, system = 0] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12, 14).map(Number);
    return ((user + system) * 1000) / TICKS_PER_SECOND;
  });

/** Proportional set size: a page that several processes share, as PostgreSQL's do, counts once in all. */
export const memoryMiB = (pids) =>
  Math.round(total(pids, (pid) => Number(read(pid, 'smaps_rollup').match(/^Pss: +(\d+)/m)?.[1] ?? 0)) / 1024);
