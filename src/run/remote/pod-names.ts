// A cluster's DNS remembers a miss for 30 s, and pods that start together ask for each other a moment too soon. But it
// remembers by name and type. So a pod's address is asked for only once a question of an unused type has found its name.

import { readFileSync } from "node:fs";
import { readOrEmpty } from "../../system/files.js";

const ANSWER_MS = 1000;
const NO_SUCH_NAME = 3;
/** Types of record that have never been assigned. */
const UNUSED_TYPES = { first: 1000, count: 30_000 };
/** Some servers deny any name that lacks the type, so now and then the address is asked for all the same. */
const TRUST_MS = 20_000;

const askedAt = new Map<string, number>();

/** `undefined` until the cluster's DNS has it. `host` is NAME-INDEX.SUBDOMAIN. */
export async function addressOfPod(host: string): Promise<string | undefined> {
  const dns = require("node:dns/promises") as typeof import("node:dns/promises");
  const last = askedAt.get(host) ?? Date.now();
  askedAt.set(host, last);
  const name = fullNameOf(host);
  const server = /^nameserver\s+(\S+)/m.exec(
    readOrEmpty(() => readFileSync("/etc/resolv.conf", "utf8")),
  )?.[1];
  if (name && server && Date.now() - last < TRUST_MS && (await isDenied(name, server))) return undefined;
  askedAt.set(host, Date.now());
  return dns.lookup(host).then(
    ({ address }) => address,
    () => undefined,
  );
}

/** The kubelet writes this pod's own full name into its hosts file. */
function fullNameOf(host: string): string | undefined {
  const [, subdomain] = host.split(".");
  const names = readOrEmpty(() => readFileSync("/etc/hosts", "utf8")).split(/\s+/);
  const own = names
    .map((name) => name.split("."))
    .find((labels) => labels[1] === subdomain && labels[3] === "svc");
  return own && [host, ...own.slice(2)].join(".");
}

/** Node's resolver asks only for a few types, so the question is written here, as in RFC 1035. */
function isDenied(name: string, server: string): Promise<boolean> {
  const { createSocket } = require("node:dgram") as typeof import("node:dgram");
  const type = UNUSED_TYPES.first + Math.floor(Math.random() * UNUSED_TYPES.count);
  const words = (...values: number[]): Buffer =>
    Buffer.from(values.flatMap((value) => [value >> 8, value & 255]));
  const labels = [...name.split("."), ""].map((label) => Buffer.from([label.length, ...Buffer.from(label)]));
  const [recursionWanted, internet] = [0x100, 1];
  const question = Buffer.concat([
    words(type, recursionWanted, 1, 0, 0, 0),
    ...labels,
    words(type, internet),
  ]);

  const socket = createSocket(server.includes(":") ? "udp6" : "udp4");
  return new Promise<boolean>((resolve) => {
    setTimeout(resolve, ANSWER_MS, false).unref();
    socket.on("message", (answer) => resolve(((answer[3] ?? 0) & 15) === NO_SUCH_NAME));
    socket.on("error", () => resolve(false));
    socket.send(question, 53, server);
  }).finally(() => socket.close());
}
