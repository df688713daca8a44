const NONE: ReadonlySet<never> = new Set();

/** Sets by key, in the order of insertion. An empty one takes no room. */
export class SetMap<T> {
  private readonly sets = new Map<string, Set<T>>();

  get(key: string): ReadonlySet<T> {
    return this.sets.get(key) ?? NONE;
  }

  add(key: string, item: T): void {
    this.sets.set(key, (this.sets.get(key) ?? new Set<T>()).add(item));
  }

  delete(key: string, item: T): void {
    const set = this.sets.get(key);
    if (set?.delete(item) && set.size === 0) this.sets.delete(key);
  }

  all(): T[] {
    return [...this.sets.values()].flatMap((set) => [...set]);
  }
}
