/** All the chance of one simulation, from one seed. */
export class Random {
  #state;
  #uuids = 0;

  constructor(seed) {
    this.#state = Math.imul(seed ^ 0x5bd1e995, 0x85ebca6b);
  }

  /** From 0, and below 1. A counter through an integer hash, so that neighbouring seeds have nothing in common. */
  next() {
    let bits = (this.#state = (this.#state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
  }

  chance(probability) {
    return this.next() < probability;
  }

  /** Both ends included. */
  between(least, most) {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  /** Up to `most`, and as likely to be near 1 as near 10 or 100: races hide at every scale. */
  upTo(most) {
    return Math.floor((most + 2) ** this.next()) - 1;
  }

  pick(items) {
    return items[this.between(0, items.length - 1)];
  }

  /** At least one. */
  someOf(items, probability = 0.5) {
    const some = items.filter(() => this.chance(probability));
    return some.length > 0 ? some : [this.pick(items)];
  }

  uuid() {
    return `${this.between(0x100000, 0xffffff).toString(16)}-${++this.#uuids}-00`;
  }
}
