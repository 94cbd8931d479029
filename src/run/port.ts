import { chmodSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { AllotError, errno } from "../errors.js";
import { FIRST_PORT, PORTS } from "../job/port.js";
import { pidIsTaken } from "../system/process-id.js";

const CLAIMS = "/var/tmp/allot-ports";
let serial = 0;

export interface PortClaim {
  port: number;
  release(): void;
}

/**
 * The first port from `wanted` that no other run has claimed. A free port is not enough: a program
 * can take a minute to import its libraries before it listens. A claim lasts while process `pid` lives.
 */
export async function claimPort(wanted: number, pid: number, mustBeFree: boolean): Promise<PortClaim> {
  for (let step = 0; step < PORTS; step++) {
    const port = FIRST_PORT + ((((wanted - FIRST_PORT + step) % PORTS) + PORTS) % PORTS);
    const release = claim(port, pid);
    if (release && (!mustBeFree || (await isFree(port)))) return { port, release };
    release?.();
  }
  throw new AllotError("failed", `no port from ${FIRST_PORT} to ${FIRST_PORT + PORTS - 1} is free`, {
    hint: "set MASTER_PORT to one that is",
  });
}

/** Publishes first and looks second, so that of two rivals at least one sees the other. */
function claim(port: number, pid: number): (() => void) | undefined {
  const own = `${port}.${pid}.${process.getuid?.()}.${serial++}`;
  const remove = (name: string): void => {
    try {
      rmSync(`${CLAIMS}/${name}`);
    } catch {
      // Another user's dead claim stays until that user's next run.
    }
  };
  try {
    if (mkdirSync(CLAIMS, { recursive: true })) chmodSync(CLAIMS, 0o1777);
    remove(own);
    writeFileSync(`${CLAIMS}/${own}`, "", { flag: "wx" });
    const others = readdirSync(CLAIMS).filter((name) => name !== own);
    const live = others.filter((name) => pidIsTaken(Number(name.split(".")[1])) || void remove(name));
    if (!live.some((name) => name.startsWith(`${port}.`))) return () => remove(own);
    remove(own);
    return undefined;
  } catch {
    // With no shared directory, whether the port is free is all that can be known.
    return () => {};
  }
}

/** Tried on loopback, where a listener on every interface collides too. */
function isFree(port: number): Promise<boolean> {
  const { createServer } = require("node:net") as typeof import("node:net");
  return new Promise((resolve) => {
    const server = createServer().once("error", (error) => resolve(errno(error) !== "EADDRINUSE"));
    server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
  });
}
