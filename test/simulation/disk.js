import { ProjectionStore } from '#projections';
import { Feed } from '../../dist/libs/projections/src/feed.js';

const QUESTIONS = ['runs', 'effects', 'workers', 'drains', 'ownership', 'history'];

/** A replica's data folder: the two caches, which outlive its process. */
export class Disk {
  projections = new ProjectionStore();
  snapshot;

  wipe(cache) {
    if (cache === 'snapshot') this.snapshot = undefined;
    else this.projections.reset();
  }

  close() {
    this.projections.close();
  }

  /** A `SnapshotStore`. */
  snapshots({ world }) {
    return {
      load: async () => {
        if (!this.snapshot) throw new Error('There is no snapshot.');
        world.count('seen: start from a snapshot');
        return this.snapshot;
      },
      save: async (_pool, lines) => void (this.snapshot = lines),
    };
  }

  /** A `ReadModel`: the real tables behind the real feed, with a delay in place of their thread. */
  readModel(process) {
    const { world } = process;
    const { projections } = this;
    const later = (act) => new Promise((resolve) => process.after(world.random.upTo(20), () => resolve(act())));
    const store = (page) => later(() => (projections.apply(page), projections.position));
    const feed = new Feed(projections.position, { store, onError: (error) => world.fail(error) }, process);
    return {
      archive: projections.archive,
      get position() {
        return feed.position;
      },
      apply: (page) => feed.apply(page),
      reach: (length) => feed.reach(length),
      reset: async () => world.fail('The projections did not match a log that was never rolled back.'),
      close: async () => {},
      ...Object.fromEntries(QUESTIONS.map((name) => [name, (query) => later(() => projections[name](query))])),
    };
  }
}
