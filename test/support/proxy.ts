import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { Transform } from 'node:stream';

export type TcpProxy = Awaited<ReturnType<typeof startProxy>>;

/**
 * A loopback proxy that cuts one client off from a server that others go on using. With `kafka`,
 * the broker's own address in its answers becomes the proxy's, or clients would go around it.
 */
export async function startProxy(target: string, { kafka = false } = {}) {
  const { hostname: host, port } = new URL(`tcp://${target}`);
  const sockets = new Set<Socket>();
  let state: 'open' | 'cut' | 'frozen' = 'open';

  const server = createServer({ noDelay: true }, (client) => {
    if (state === 'cut') return client.destroy();
    const upstream = connect({ host, port: Number(port), noDelay: true });
    const answers = kafka ? readdress(host, Number(port), ownPort) : undefined;
    answers?.on('data', (frame) => client.write(frame));
    client.on('data', (bytes) => upstream.write(bytes));
    upstream.on('data', (bytes) => (answers ?? client).write(bytes));
    for (const [socket, peer] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      sockets.add(socket);
      if (state === 'frozen') socket.pause();
      socket.on('error', () => {});
      socket.on('close', () => (sockets.delete(socket), peer.destroySoon()));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const ownPort = (server.address() as AddressInfo).port;

  const cut = () => {
    state = 'cut';
    for (const socket of sockets) socket.destroy();
  };
  return {
    address: `127.0.0.1:${ownPort}`,
    /** How many connections pass through it now. */
    get connections() {
      return Math.ceil(sockets.size / 2);
    },
    /** Drops every connection and each new one, as a server that is down would. */
    cut,
    /** Keeps connections open and passes nothing, as a network partition would. */
    freeze() {
      state = 'frozen';
      for (const socket of sockets) socket.pause();
    },
    restore() {
      state = 'open';
      for (const socket of sockets) socket.resume();
    },
    async close() {
      cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

/** Kafka writes an address as the host's bytes and a 32-bit port, in length-prefixed frames. */
function readdress(host: string, port: number, newPort: number) {
  const address = Buffer.concat([Buffer.from(host), Buffer.alloc(4)]);
  address.writeInt32BE(port, host.length);
  let rest = Buffer.alloc(0);
  return new Transform({
    transform(bytes, _encoding, done) {
      rest = Buffer.concat([rest, bytes]);
      while (rest.length >= 4 && rest.length >= 4 + rest.readInt32BE(0)) {
        const frame = rest.subarray(0, 4 + rest.readInt32BE(0));
        rest = rest.subarray(frame.length);
        for (let at; (at = frame.indexOf(address)) >= 0;) {
          frame.writeInt32BE(newPort, at + host.length);
        }
        this.push(frame);
      }
      done();
    },
  });
}
