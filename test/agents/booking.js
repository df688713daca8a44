import { found } from 'handback/worker';
import { defineSend } from '../fixtures/send.js';

/**
 * The tools `book`, which is a call to `support/provider.js`, and `check`, which only reads; and their policies.
 * `more` is for the policy of `book`, with `lookup` as in `fixtures/send.js`.
 */
export function bookingTools({ currentEffect }, providerUrl, { lookup = 'seal', ...more } = {}) {
  const send = defineSend(providerUrl, { lookup });
  const confirmation = ({ input }) => ({ booked: input.n });
  async function lookUp(input, context) {
    const answer = await send.lookup(input, context);
    return answer.status === 'succeeded' ? found(confirmation(answer.result)) : answer;
  }
  async function book({ n }) {
    const effect = currentEffect();
    return confirmation(await send.perform({ n, runId: effect.runId }, effect));
  }
  return {
    tools: { book: { execute: book }, check: { execute: ({ n }) => ({ free: n }) } },
    policies: { book: { lookup: lookup ? lookUp : undefined, ...more }, check: { readOnly: true } },
  };
}

export const TURNS = 20;

/** Every turn but the last books. Every fifth makes three calls at once. The model has one id for all its calls. */
export function twentyTurns({ turn }) {
  if (turn === TURNS) return { text: 'All are booked.' };
  const calls = [['book', { n: turn }, 'call']];
  if (turn % 5 === 0) calls.push(['check', { n: turn }, 'call-b'], ['book', { n: 100 + turn }, 'call-c']);
  return { text: `Booking number ${turn}.`, calls };
}

export const EVERY_TURN = Array.from({ length: TURNS }, (_, index) => index + 1);
export const EVERY_BOOKING = [...EVERY_TURN.slice(0, -1), 105, 110, 115];

/** What the provider has booked, in ascending order. */
export const booked = (provider, runId) =>
  provider.applied
    .filter(({ input }) => runId === undefined || input.runId === runId)
    .map(({ input }) => input.n)
    .sort((a, b) => a - b);
