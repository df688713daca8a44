import { mkdirSync } from 'node:fs';
import { resolve } from 'node:path';
import type Database from 'better-sqlite3';
import { openSqlite } from './driver.js';
import { messageOf, StoreError } from './store-error.js';

export interface Lock {
  release(): void;
}

/** Long enough that one of two processes that start together wins. */
const CONTENTION_MS = 100;

// The garbage collector would close a connection whose owner kept no reference to it, and so release the lock.
const held = new Set<Database.Database>();

/**
 * Takes the operating system's lock on `file`, which ends with the process however that dies. Node has no call for
 * this, and SQLite has one for every platform. The file stays: deleting it would let two processes lock two files.
 */
export function tryLock(file: string): Lock | undefined {
  const db = openSqlite(file, { timeout: CONTENTION_MS });
  try {
    db.exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
    // SQLite opens a file that it may not write as read-only, and then takes no lock until something is written.
    db.pragma('user_version = 1');
  } catch (error) {
    db.close();
    if ((error as { code?: string }).code === 'SQLITE_BUSY') return undefined;
    throw error;
  }
  held.add(db);
  return {
    release() {
      held.delete(db);
      db.close();
    },
  };
}

/** Creates the data folder, and keeps other processes out of it. @throws StoreError */
export function lockDataDir(dataDir: string): Lock {
  const folder = resolve(dataDir);
  let lock;
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    lock = tryLock(resolve(folder, 'handback.lock'));
  } catch (cause) {
    if (cause instanceof StoreError) throw cause;
    throw new StoreError(
      'DATA_DIR_UNUSABLE',
      `Cannot use ${folder} as the data folder (${messageOf(cause)}). Give --data-dir a folder that this user can write to.`,
      { cause },
    );
  }
  if (lock) return lock;
  throw new StoreError(
    'DATA_DIR_IN_USE',
    `Another Handback process is using the data folder ${folder}. Stop it, or give this one another --data-dir.`,
  );
}
