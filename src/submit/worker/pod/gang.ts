// The pods of one job start, stop and run again together. Each connects to the first, which relays what any of them
// says, as lines of JSON. So every pod hears the same words in the same order, and comes to the same end.

import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { addressOfPod } from "../../../run/remote/pod-names.js";
import type { PodEnd } from "../../../schedulers/kit/pods.js";
import { onAbort, sleep } from "../../../system/timers.js";
import { maxOf } from "../../../units/numbers.js";
import { parseObject } from "../../../units/shape-check.js";
import type { Spent } from "../../attempts/pods.js";

const CONNECT_MS = { pause: 250, most: 2000 };
/** A node that dies closes no connection. */
const KEEP_ALIVE_MS = 30_000;

interface Word {
  /** From a pod that has started. The tag keeps strays out. */
  hello?: { tag: string; rank: number; spent: Spent };
  /** From the first, once all have. */
  go?: Spent;
  /** From the first, instead: those that have not. */
  missing?: number[];
  /** This pod is ending in a way that ends the others. */
  trouble?: number;
  end?: [rank: number, end: PodEnd];
}

export interface GangPlace {
  tag: string;
  hosts: readonly string[];
  rank: number;
  port: number;
}

export class Gang {
  /** The first pod that had trouble. */
  cause: number | undefined;
  onTrouble = (): void => {};
  private readonly ends = new Map<number, PodEnd>();
  /** The first pod has one to each other pod, and those have one to the first. */
  private readonly links = new Map<number, Socket>();
  private start: Pick<Word, "go" | "missing"> | undefined;
  private wake = (): void => {};

  constructor(private readonly place: GangPlace) {}

  /** Gives the most that any pod has spent, or, once `patience` aborts, the ranks that are known not to have come. */
  async meet(spent: Spent, patience: AbortSignal): Promise<Pick<Word, "go" | "missing">> {
    const stopListening = onAbort(patience, () => this.wake());
    await (this.place.rank === 0 ? this.gather(spent, patience) : this.join(spent, patience));
    stopListening();
    return this.start ?? { missing: this.links.has(0) ? [] : [0] };
  }

  sayTrouble(): void {
    this.say({ trouble: this.place.rank });
  }

  /** Gives every pod's end, by rank. */
  async finish(end: PodEnd): Promise<PodEnd[]> {
    const { rank, hosts } = this.place;
    this.say({ end: [rank, end] });
    this.ends.set(rank, end);
    await this.until(() => this.ends.size === hosts.length);
    return hosts.map((_, at) => this.ends.get(at) as PodEnd);
  }

  /** Resolves once the others have all that was said. */
  async close(): Promise<void> {
    const flushed = [...this.links.values()].map((link) => new Promise<void>((resolve) => link.end(resolve)));
    await Promise.race([Promise.all(flushed), once(AbortSignal.timeout(CONNECT_MS.most), "abort")]);
    for (const link of this.links.values()) link.unref();
  }

  private async gather(spent: Spent, patience: AbortSignal): Promise<void> {
    const { tag, hosts, port } = this.place;
    const spents = [spent];
    const server = createServer((socket) => {
      let rank: number | undefined;
      const onWord = ({ hello, trouble, end }: Word): void => {
        if (rank !== undefined) this.say({ trouble, end });
        else if (hello?.tag !== tag || !hosts[hello.rank] || this.start) socket.destroy();
        else {
          rank = hello.rank;
          this.links.set(rank, socket);
          spents.push(hello.spent);
          this.wake();
        }
      };
      listen(socket, onWord, () => {
        if (rank === undefined || this.links.get(rank) !== socket) return;
        this.links.delete(rank);
        if (this.start?.go) this.lose(rank, (word) => this.say(word));
      });
    });
    if (hosts.length > 1) {
      await new Promise<void>((resolve, reject) => server.once("error", reject).listen(port, resolve));
      await this.until(() => this.links.size === hosts.length - 1 || patience.aborted);
      server.close();
    }
    const missing = [...hosts.keys()].filter((rank) => rank > 0 && !this.links.has(rank));
    const most = (key: keyof Spent): number => maxOf(spents.map((each) => each[key]));
    this.say(missing.length > 0 ? { missing } : { go: { retries: most("retries"), resume: most("resume") } });
  }

  /** The first pod may not be there yet, or be replaced, or its name still lead to that of the last attempt. */
  private async join(spent: Spent, patience: AbortSignal): Promise<void> {
    const { tag, hosts, rank, port } = this.place;
    while (!this.start && !patience.aborted) {
      const host = await addressOfPod(hosts[0] as string);
      if (host) {
        const socket = connect({ host, port });
        const timer = setTimeout(() => socket.destroy(), CONNECT_MS.most);
        let isClosed = false;
        socket.once("connect", () => {
          clearTimeout(timer);
          this.links.set(0, socket);
          this.say({ hello: { tag, rank, spent } });
        });
        const onClose = (): void => {
          isClosed = true;
          this.links.delete(0);
          if (this.start?.go)
            for (const other of hosts.keys()) if (other !== rank) this.lose(other, (word) => this.hear(word));
          this.wake();
        };
        listen(socket, (word) => this.hear(word), onClose);
        await this.until(() => isClosed || this.start !== undefined || patience.aborted);
      }
      if (!this.start) await sleep(CONNECT_MS.pause);
    }
  }

  private lose(rank: number, tell: (word: Word) => void): void {
    if (this.ends.has(rank)) return;
    tell({ trouble: rank, end: [rank, { state: "lost", reason: `the pod of node ${rank} fell silent` }] });
  }

  private say(word: Word): void {
    for (const link of this.links.values()) link.write(`${JSON.stringify(word)}\n`);
    if (this.place.rank === 0) this.hear(word);
  }

  private hear({ go, missing, trouble, end }: Word): void {
    if (go || missing) this.start = { go, missing };
    if (end) this.ends.set(...end);
    if (trouble !== undefined && this.cause === undefined) {
      this.cause = trouble;
      this.onTrouble();
    }
    this.wake();
  }

  private async until(isDone: () => boolean): Promise<void> {
    while (!isDone()) {
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    }
  }
}

function listen(socket: Socket, onWord: (word: Word) => void, onClose: () => void): void {
  socket.setKeepAlive(true, KEEP_ALIVE_MS);
  // A close follows.
  socket.on("error", () => {});
  socket.on("close", onClose);
  createInterface({ input: socket })
    .on("line", (line) => onWord(parseObject<Word>(line) ?? {}))
    .on("error", () => {});
}
