/** One direction of a connection. As on TCP, what arrives does so in order, however late. */
class Pipe {
  #notBeforeMs = 0;
  isBroken = false;

  constructor(network, receiver) {
    this.network = network;
    this.receiver = receiver;
  }

  stall(durationMs) {
    this.#notBeforeMs = Math.max(this.#notBeforeMs, this.network.world.nowMs + durationMs);
  }

  send(deliver) {
    const { world, latencyMs } = this.network;
    this.stall(world.random.between(0, latencyMs));
    const delayMs = this.#notBeforeMs - world.nowMs;
    this.receiver.receive(delayMs, () => {
      if (this.isBroken) return world.count('fault: message lost');
      if (delayMs > latencyMs) world.count('fault: message late');
      deliver();
    });
  }
}

/** One end of a connection. Its owner sets `onBatch` and `onClose`. */
class Socket {
  isClosed = false;
  onBatch() {}
  onClose() {}

  constructor(process, out) {
    this.process = process;
    this.out = out;
  }

  send(batch) {
    const { peer } = this;
    if (!this.isClosed) this.out.send(() => peer.isClosed || peer.onBatch(batch));
  }

  /** What it has sent still arrives. */
  close() {
    if (this.isClosed) return;
    this.isClosed = true;
    this.out.send(() => this.peer.hearClosed());
  }

  hearClosed() {
    if (this.isClosed) return;
    this.isClosed = true;
    this.onClose('the connection was closed');
  }
}

/** Streams between processes. A `Link` repeats what was not answered, so loss and delay make repeats as well. */
export class Network {
  #listeners = new Map();
  #connections = [];
  #stalledUntilMs = new Map();

  constructor(world, latencyMs) {
    this.world = world;
    this.latencyMs = latencyMs;
  }

  listen(address, process, accept) {
    this.#listeners.set(address, { process, accept });
  }

  /** The `Dialer` of a process. */
  dialer(process) {
    return (address, listener) => Object.assign(this.#connect(process, address), listener);
  }

  /** The clients' ends of the connections that somebody still has open. */
  get connections() {
    const isOpen = (socket) => !socket.isClosed && !socket.process.isDead;
    return (this.#connections = this.#connections.filter((client) => isOpen(client) || isOpen(client.peer)));
  }

  /** Drops what is on its way, and all that follows. Each end hears of it after its own delay. */
  cut(client, clientHearsMs, serverHearsMs) {
    client.out.isBroken = client.peer.out.isBroken = true;
    client.process.receive(clientHearsMs, () => client.hearClosed());
    client.peer.process.receive(serverHearsMs, () => client.peer.hearClosed());
  }

  /** Holds back all that the process sends and is sent, on new connections too. */
  partition(process, durationMs) {
    this.#stalledUntilMs.set(process, this.world.nowMs + durationMs);
    for (const client of this.connections) this.#applyPartitions(client);
  }

  /** The system closes the sockets of a process that has ended, unless its machine has gone with it. */
  closeAllOf(process) {
    for (const client of this.#connections) {
      for (const socket of [client, client.peer]) if (socket.process === process) socket.close();
    }
  }

  #connect(process, address) {
    const listener = this.#listeners.get(address);
    const isThere = listener && !listener.process.isDead;
    const serving = isThere ? listener.process : this.world.outside;
    const client = new Socket(process, new Pipe(this, serving));
    const server = new Socket(serving, new Pipe(this, process));
    [client.peer, server.peer] = [server, client];
    this.#connections.push(client);
    this.#applyPartitions(client);
    client.out.send(() => (isThere ? listener.accept(server) : server.close()));
    return client;
  }

  #applyPartitions(client) {
    for (const { process } of [client, client.peer]) {
      const leftMs = (this.#stalledUntilMs.get(process) ?? 0) - this.world.nowMs;
      if (leftMs > 0) for (const { out } of [client, client.peer]) out.stall(leftMs);
    }
  }
}
