import { openHost } from "../../host/host.js";
import { detect } from "../../job/job.js";
import { leaseStatus } from "../../lease/status.js";
import { sleep } from "../../system/timers.js";
import { type Call, type Command, JSON_FLAG } from "../command.js";
import { CLEAR, isTerminal, print, printJson, sayWarnings } from "../output.js";
import { LoadHistory, leasesText } from "../views/leases.js";

const WATCH_MS = 1000;

export const leasesCommand: Command = {
  summary: "Show who holds each of this machine's GPUs, and who waits",
  usage: "[--watch] [--json]",
  flags: {
    watch: {
      help: "keep it current, with each card's recent load; with --json, print a line for each change",
    },
    ...JSON_FLAG,
  },
  examples: ["allot leases", "allot leases --watch"],
  async run(call) {
    if (call.has("watch")) return watch(call);
    const status = await leaseStatus(call.env);
    if (call.has("json")) printJson(status);
    else print(leasesText(status));
    sayWarnings(status.warnings);
    return 0;
  },
};

async function watch(call: Call): Promise<never> {
  const json = call.has("json");
  const redraws = !json && isTerminal(1);
  const found = detect(openHost(call.env), true);
  const history = new LoadHistory();
  for (let last = ""; ; await sleep(WATCH_MS)) {
    const status = await leaseStatus(call.env, found);
    history.add(status.gpus);
    // In a pipe or a file, time going by is no news, nor is a load that changes with every look.
    const state = JSON.stringify(status, (key, value) =>
      /Seconds$|^(utilization|expectedStartAt)$/.test(key) ? undefined : value,
    );
    if (state === last && !redraws) continue;
    print(
      json
        ? `${JSON.stringify(status)}\n`
        : `${redraws ? CLEAR : last && "\n"}${leasesText(status, history)}`,
    );
    sayWarnings(status.warnings);
    last = state;
  }
}
