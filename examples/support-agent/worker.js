import { effectsOf } from 'handback/ai-sdk';
import { Worker } from 'handback/worker';
import { policies, support } from './agent.js';

const worker = new Worker({ runs: { support }, effects: effectsOf(policies) });

console.log('Taking support runs. Ctrl-C drains.');
await worker.run();
console.log('Drained.');
