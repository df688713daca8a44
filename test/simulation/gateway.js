import { grantPermit, recordGatewayAnswer } from '#domain';
import { NotApplied } from '#worker';

/**
 * A stand-in for the gateway, on the real rules: it forwards a request only on a committed permit, and records the
 * provider's answer. Resolves with the result or throws, as `perform` would; a request that is lost never settles.
 * `holding(process)` notes that a process may yet forward the request, until what it returns is called.
 */
export function throughGateway({ world, replicas }, sender, { key, attempt, token }, forward, holding) {
  const { random } = world;
  return new Promise((resolve, reject) => {
    const serve = async (writer, process) => {
      const permitId = process.uuid();
      const presented = { key, attempt, token, provider: 'gateway', permitId };
      const granting = writer.execute(grantPermit, presented, 'gateway').finally(holding(process));
      const permit = await granting.catch((error) => {
        world.count('seen: gateway refuses a request');
        // It speaks for this request alone, and the rules must not believe it of another that had the permit.
        throw error.code === 'STALE_TOKEN' || error.code === 'ATTEMPT_CLOSED' ? new NotApplied(error.code) : error;
      });
      if (!permit.granted) {
        world.count('seen: gateway stops a hidden retry');
        throw new Error('It was forwarded before.');
      }
      const record = (outcome) =>
        writer.execute(recordGatewayAnswer, { key, attempt, permitId, ...outcome }, 'gateway').catch(() => {});
      const result = await forward(process).catch(async (error) => {
        await record({ status: { NotApplied: 'not-applied', Rejected: 'failed' }[error.name] ?? 'unknown' });
        throw error;
      });
      await record({ status: 'succeeded', result: { json: result, bytes: 1 }, providerId: result.id });
      return result;
    };
    const send = (delayMs) =>
      world.outside.receive(delayMs, () => {
        const { writer, process } = random.pick(replicas.filter((replica) => replica.writer)) ?? {};
        if (!writer) return sender.receive(1, () => reject(new Error('The gateway gave no answer.')));
        process.soon(() =>
          serve(writer, process).then(
            (result) => sender.receive(1, () => resolve(result)),
            (error) => sender.receive(1, () => reject(error)),
          ),
        );
      });
    send(random.upTo(random.chance(0.25) ? 3000 : 20));
    // An HTTP client's own retry.
    if (random.chance(0.15)) send(random.upTo(1000));
  });
}
