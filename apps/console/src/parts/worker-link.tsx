import { useEffect, useState } from 'preact/hooks';
import { useSession } from '../session.js';
import { Link } from './values.js';

/** A worker's name never changes, so it is asked for once. */
const names = new Map<string, Promise<string>>();

/** Shows the id until the name is known. */
export function WorkerLink({ workerId }: { workerId: string }) {
  const { api } = useSession();
  const [known, setKnown] = useState<{ workerId: string; name: string }>();
  useEffect(() => {
    const key = `${api.pool}/${workerId}`;
    const asked = names.get(key) ?? api.call('GetWorker', { workerId }).then(({ name }) => name);
    names.set(key, asked);
    asked.then(
      (name) => setKnown({ workerId, name }),
      () => names.delete(key),
    );
  }, [api, workerId]);
  return <Link view="workers" id={workerId} text={known?.workerId === workerId ? known.name : workerId} />;
}
