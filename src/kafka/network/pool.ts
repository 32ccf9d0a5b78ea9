import { closedError, type KafkaError } from '../errors';
import type { Lane, Request } from '../wire/request';
import { Connection, type ConnectionSettings, type Endpoint } from './connection';
import { saslRequired } from './failures';
import { offeredMechanisms } from './sasl';

/** The connections to one address, by lane. */
export class Pool {
  private readonly lanes = new Map<string, Connection[]>();
  private readonly unshared = new Set<Connection>();
  /** Why the broker is thought to be frozen or cut off. */
  private silence: KafkaError | undefined;
  private probing = false;
  private closed = false;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly settings: ConnectionSettings,
  ) {}

  async send<Response>(request: Request<Response>, lane: Lane): Promise<Response> {
    const connection = this.choose(lane);
    try {
      const response = await connection.send(request);
      this.silence = undefined;
      return response;
    } catch (error) {
      throw (await this.missingSasl(connection)) ?? error;
    }
  }

  /** A connection for the caller alone. It is closed with the pool at the latest. */
  connect(clientId = this.settings.clientId): Connection {
    if (this.closed) throw closedError();
    for (const old of this.unshared) if (old.failure) this.unshared.delete(old);
    const connection = new Connection(this.endpoint, { ...this.settings, clientId });
    this.unshared.add(connection);
    return connection;
  }

  close(): void {
    this.closed = true;
    for (const connections of [this.unshared, ...this.lanes.values()]) {
      for (const connection of connections) connection.close();
    }
  }

  private choose(lane: Lane): Connection {
    if (this.closed) throw closedError();
    const live = (this.lanes.get(lane.name) ?? []).filter(({ failure }) => !failure);
    this.lanes.set(lane.name, live);
    // Always the first of equals, so that those opened for a burst fall idle and close.
    let best = live[0];
    for (const connection of live) if (best && connection.load < best.load) best = connection;
    if (best && (best.load === 0 || live.length >= lane.connections)) return best;

    // Waiting out a silent broker once is enough: it would slow every call that spans brokers.
    if (this.silence) {
      this.probe();
      throw this.silence;
    }
    const connection = new Connection(this.endpoint, this.settings);
    void this.learnFrom(connection);
    live.push(connection);
    return connection;
  }

  private async learnFrom(connection: Connection): Promise<void> {
    await connection.opened;
    this.silence = connection.stage === 'silent' ? connection.failure : undefined;
  }

  private probe(): void {
    if (this.probing) return;
    this.probing = true;
    const connection = this.connect();
    void this.learnFrom(connection).then(() => {
      this.probing = false;
      connection.close();
    });
  }

  /** A listener that needs SASL greets anyone, then hangs up on the first request without a word. */
  private async missingSasl({ stage, failure, address }: Connection): Promise<KafkaError | void> {
    if (this.settings.sasl || this.closed) return;
    if (stage !== 'open' || failure?.kind !== 'UNREACHABLE') return;
    const connection = this.connect();
    const mechanisms = await connection
      .send({ ...offeredMechanisms, timeoutMs: 2000 })
      .catch(() => []);
    connection.close();
    if (mechanisms.length > 0) return saslRequired(address, mechanisms);
  }
}
