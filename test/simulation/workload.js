import { sleep } from '#runtime';
import { EffectFailed, SignalTimeout } from '#worker';

/** A run's input is its script: a list of things for `handlerIn` to do. */
export function scriptFor(random, providers, length) {
  const effect = (name) => ({ do: 'effect', name, provider: random.pick(providers) });
  const step = (name) => ({ do: 'step', name, ms: random.upTo(300), fails: random.chance(0.1) });
  const nap = (name) => ({ do: 'sleep', name, ms: random.pick([0, 50, 1100]) });
  const signal = (name) => ({ do: 'signal', name, timeoutMs: random.pick([undefined, 200]) });
  const checkpoint = () => ({ do: 'checkpoint' });
  const together = (name) => ({
    do: 'together',
    parts: [effect(`${name}a`), random.pick([effect, effect, step, nap, signal])(`${name}b`)],
  });
  const makers = [effect, effect, effect, effect, together, together, step, step, checkpoint, checkpoint, nap, signal];
  return Array.from({ length }, (_, index) => random.pick(makers)(`n${index}`));
}

export const partsOf = (script) => script.flatMap((part) => (part.do === 'together' ? part.parts : [part]));

/** The user's code. Its output is what each step and effect gave it, for comparison with the ledger. */
export function handlerIn(process, definitions) {
  async function play(run, part, state) {
    const { name } = part;
    switch (part.do) {
      case 'together':
        return Promise.all(part.parts.map((each) => play(run, each, state)));
      case 'effect':
        state.seen[name] = await run
          .effect(name, definitions.get(part.provider), { id: `${run.id}/${name}` })
          .catch((error) => (error instanceof EffectFailed ? 'failed' : Promise.reject(error)));
        return;
      case 'step':
        state.seen[name] = await run.step(name, async () => {
          await sleep(process, part.ms);
          if (part.fails && run.attempt === 1) throw Object.assign(new Error('As planned.'), { code: 'PLANNED' });
          return process.uuid();
        });
        return;
      case 'sleep':
        return run.sleep(name, part.ms);
      case 'signal':
        return run
          .waitForSignal(name, { timeoutMs: part.timeoutMs })
          .catch((error) => (error instanceof SignalTimeout ? undefined : Promise.reject(error)));
      case 'checkpoint':
        return run.checkpoint(state);
    }
  }

  return async (run, script) => {
    const state = run.lastCheckpoint ?? { next: 0, seen: {} };
    while (state.next < script.length) await play(run, script[state.next++], state);
    return state.seen;
  };
}
