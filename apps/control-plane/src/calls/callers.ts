import { Caller } from '#engine';
import { POOL_NAME, POOL_NAME_RULE } from '#protocol';
import { invalid, quoted } from '../validation/shape.js';

/** The one place that says who is calling. Events name this actor. */
export const newCaller = ({ keepsWorkers = false } = {}): Caller => new Caller('anonymous', keepsWorkers);

export function checkPoolName(pool: string): void {
  if (!POOL_NAME.test(pool)) throw invalid(`${quoted(pool)} is not a pool name. Use ${POOL_NAME_RULE}.`);
}
