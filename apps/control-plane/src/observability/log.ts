import { levels, pino, stdTimeFunctions } from 'pino';
import { HandbackError } from '#protocol';

/** Fields hold ids, names and counts: never a payload or a credential. A class, so that Nest can inject it. */
export abstract class Log {
  abstract readonly info: (fields: object, message: string) => void;
  abstract readonly warn: (fields: object, message: string) => void;
  abstract readonly error: (fields: object, message: string) => void;
}

/** JSON lines on stdout. */
export function openLog(level = 'info'): Log {
  const names = [...Object.keys(levels.values), 'silent'];
  if (!names.includes(level)) {
    throw new HandbackError('INVALID_OPTION', `"${level}" is not a log level. Use one of ${names.join(', ')}.`);
  }
  return pino({ level, timestamp: stdTimeFunctions.isoTime, formatters: { level: (label) => ({ level: label }) } });
}
