import { handBack, saveCheckpoint } from '#domain';
import { Caller } from '#engine';
import { Installation } from './installation.js';

it("keeps the newer checkpoint when an older one's repeat comes late, and counts anew under each claim", async () => {
  const site = new Installation({ shared: false });
  const replica = await site.startWriter();
  const workerId = await replica.register();
  const first = await replica.claimNew(workerId, 'run');
  const save = (token, digest, sequence) => replica.ask(saveCheckpoint, { runId: 'run', token, digest, sequence });

  await save(first.token, 'a', 1);
  await save(first.token, 'b', 2);
  await save(first.token, 'a', 1);
  await replica.ask(handBack, first);
  const [second] = await site.finish(replica.writer.claim({ workerId }, new Caller('test')));
  await save(second.token, 'c', 1);

  expect(site.events('CheckpointSaved').map(({ digest }) => digest)).toEqual(['a', 'b', 'c']);
});
