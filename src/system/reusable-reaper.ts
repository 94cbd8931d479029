// Starting Perl costs three times as much as a trivial command. So one reaper can serve many items, one after another.

import { writeFileSync } from "node:fs";
import { RAW_BYTES } from "../units/bytes.js";
import type { Env } from "../units/env.js";
import { identify } from "./process-id.js";
import { reusableReaperStart } from "./reaper.js";
import { type Child, startProcess } from "./spawn.js";

/** Perl frees no variable that it has set, and what it holds counts towards each command's peak. */
const MOST_ORDERS = 2000;

/** It holds a lease. So this long after it should have retired, it waits no more for a parent that has been stopped. */
const PATIENCE_SECONDS = 3;

export interface Order {
  words: readonly string[];
  env: Env;
  cwd: string;
  /** Files that exist. It appends to them. */
  output: string;
  errors: string;
  /** The meter's. */
  log: string;
  /** What to do in its parent's place, if that dies. */
  limitSeconds: number | null;
  graceSeconds: number;
}

interface Running {
  child: Child;
  pid: number;
  start: string;
}

/** It starts with its first order, in a session of its own. Once it has ended, it takes no more. */
export class ReusableReaper {
  /** Its last command has ended, and so has every process that this started. */
  leftNothing = false;
  private running: Running | undefined;
  private hasRetired = false;
  private readonly until: number;
  private readonly timer: NodeJS.Timeout;
  private orders = 0;
  /** The last order's variables. An order has only the changes. */
  private env: Env = {};
  private onEnd: ((status: number) => void) | undefined;

  /** `inherit` are descriptors for every command, which are open at the first order. It retires after `lifeMs`. */
  constructor(
    private readonly inherit: readonly number[],
    private readonly lifeMs: number,
  ) {
    this.until = performance.now() + lifeMs;
    this.timer = setTimeout(() => this.retire(), lifeMs).unref();
  }

  /** It has served a command, and waits for the next. */
  get isIdle(): boolean {
    return this.running !== undefined && this.takesOrders;
  }

  private get takesOrders(): boolean {
    return !this.hasRetired && !this.onEnd && this.orders < MOST_ORDERS && performance.now() < this.until;
  }

  /** `undefined` if it cannot take this order. It has then retired, and nothing has started. */
  run(order: Order): { pid: number; start: string; status: Promise<number> } | undefined {
    const text = this.takesOrders ? this.textOf(order) : undefined;
    if (text !== undefined) this.running ??= this.start();
    if (text === undefined || !this.running || !noteOffer(order.log, this.running)) return void this.retire();
    const { child, pid, start } = this.running;
    this.orders++;
    this.leftNothing = false;
    this.env = order.env;
    child.stdin?.write(`${Buffer.byteLength(text)}\n${text}`);
    const status = new Promise<number>((resolve) => {
      this.onEnd = resolve;
    });
    return { pid, start, status };
  }

  /** It ends once its command has. */
  retire(): void {
    clearTimeout(this.timer);
    if (!this.hasRetired) this.running?.child.stdin?.end();
    this.hasRetired = true;
  }

  private start(): Running | undefined {
    const { command, env } = reusableReaperStart(this.lifeMs / 1000 + PATIENCE_SECONDS) ?? {};
    if (!command || !env) return undefined;
    const stdio = ["pipe", "pipe", "ignore", ...this.inherit] as const;
    const child = startProcess(command, { env, cwd: "/", ownGroup: true, stdio });
    const { pid } = child;
    if (pid === undefined) return undefined;
    // There is one answer at a time, which is written in one piece.
    child.stdout?.on("data", (answer: Buffer) => {
      this.leftNothing = true;
      this.ended(Number.parseInt(answer.toString(), 10));
    });
    // Its last answer may be heard after its exit.
    void Promise.all([child.ended, child.drained]).then(([{ status }]) => {
      this.hasRetired = true;
      this.ended(status);
    });
    return { child, pid, start: identify(pid).start };
  }

  private ended(status: number): void {
    const { onEnd } = this;
    this.onEnd = undefined;
    onEnd?.(status);
  }

  /** `undefined` if it has what cannot travel as text. */
  private textOf({
    words,
    env,
    cwd,
    output,
    errors,
    log,
    limitSeconds,
    graceSeconds,
  }: Order): string | undefined {
    const changes: string[] = [];
    for (const name in this.env)
      if (env[name] === undefined && this.env[name] !== undefined) changes.push(name);
    for (const name in env)
      if (env[name] !== undefined && env[name] !== this.env[name]) changes.push(`${name}=${env[name]}`);
    const limit = Math.ceil(limitSeconds ?? 0);
    const fields = [
      log,
      `${limit}`,
      `${graceSeconds}`,
      cwd,
      output,
      errors,
      `${changes.length}`,
      ...changes,
      ...words,
    ];
    const text = fields.join("\0");
    return fields.some((field) => field.includes("\0")) || text.search(RAW_BYTES) >= 0 ? undefined : text;
  }
}

/** Whoever takes over from a killed parent must know which reaper may yet start this command. */
function noteOffer(log: string, { pid, start }: Running): boolean {
  try {
    writeFileSync(log, `${JSON.stringify({ offeredTo: { pid, start } })}\n`, { mode: 0o600 });
    return true;
  } catch {
    return false;
  }
}
