import type { Run } from './run.js';

/** A set of runs that knows its oldest: a binary heap, with an index so that any member can leave. */
export class OldestFirst {
  private readonly heap: Run[] = [];
  private readonly places = new Map<Run, number>();

  get oldest(): Run | undefined {
    return this.heap[0];
  }

  get all(): readonly Run[] {
    return this.heap;
  }

  add(run: Run): void {
    this.sift(run, this.heap.push(run) - 1);
  }

  delete(run: Run): void {
    const place = this.places.get(run);
    if (place === undefined) return;
    this.places.delete(run);
    const last = this.heap.pop()!;
    if (last !== run) this.sift(last, place);
  }

  private sift(run: Run, place: number): void {
    const { heap } = this;
    for (;;) {
      const parent = (place - 1) >> 1;
      const left = 2 * place + 1;
      const child = left + 1 < heap.length && heap[left + 1]!.order < heap[left]!.order ? left + 1 : left;
      let next: number;
      if (place > 0 && run.order < heap[parent]!.order) next = parent;
      else if (child < heap.length && heap[child]!.order < run.order) next = child;
      else return this.put(run, place);
      this.put(heap[next]!, place);
      place = next;
    }
  }

  private put(run: Run, place: number): void {
    this.heap[place] = run;
    this.places.set(run, place);
  }
}
