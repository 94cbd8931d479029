// Contenders run under `allot run`, print their cards, and then live until the referee ends them. It
// strikes a holder off before it ends it, so a card that is reported while still on its list was
// really granted twice. It reads no ticket, and uses none of allot's code.
import { spawn } from "node:child_process";
import { onTestFinished } from "vitest";
import { ALLOT, until } from "../support/allot.js";
import { box } from "./support.js";

const CARDS = 8;
const CARD_GIB = 80;
/** None is reached. They differ, so that the short ones go ahead while the long ones hold. */
const LIMITS = [undefined, "10m", "10m", "10m", "1h", "6h", "2d"];
/** The shell reports, and a child of its does the holding. */
const WORK = 'exec 3<&0; cat <&3 & echo "$CUDA_VISIBLE_DEVICES"; wait';

/**
 * `crowd` contenders wait together before the first is served, and more arrive until there have been `total`.
 * `launchers` are the words to put before the command: for another user, or another namespace.
 * Every second contender is `older`, if that is given. It knows no time limit; the others mostly declare one.
 */
export async function contest({ crowd, total, allot = ALLOT, older = undefined, launchers = [[]] }) {
  const env = box(CARDS);
  const random = seeded(Number(process.env.ALLOT_TEST_SEED ?? 20_260_101));
  const pick = (items) => items[Math.floor(random() * items.length)];
  const live = new Set<ReturnType<typeof enter>>();
  const tally = { grants: 0, kills: 0, passes: 0, olderGrants: 0, faults: [] as string[] };
  let [entered, open, over] = [0, false, false];

  const signal = (pid) => {
    try {
      process.kill(pid, "SIGKILL");
    } catch {}
  };
  const finish = () => {
    over = true;
    for (const { child } of live) signal(-child.pid);
  };
  onTestFinished(finish);

  function enter({
    gpus = pick([1, 1, 1, 1, 2, 2, 3, 4, 8]),
    gib = pick([0, 0, 0, 30]),
    launcher = pick(launchers),
    isOlder = older !== undefined && entered % 2 === 1,
    time = isOlder ? undefined : pick(LIMITS),
    inJob = random() < 0.2,
  } = {}) {
    // Each job has a line of its own, so nothing but the claims keeps these apart.
    const job = inJob ? { JOB_ID: `${entered}`, SGE_ROOT: "/", NSLOTS: "1" } : {};
    const flags = ["--gpus", `${gpus}`, ...(gib ? ["--gpu-memory", `${gib}G`] : [])];
    const limit = time ? ["--time", time] : [];
    const [command, ...args] = [
      ...launcher,
      isOlder ? older : allot,
      "run",
      ...flags,
      ...limit,
      "--",
      "sh",
      "-c",
      WORK,
    ];
    const child = spawn(command, args, {
      env: { ...env, ...job, ALLOT_PROBE_SECONDS: "60" },
      cwd: "/",
      detached: true,
    });
    const one = {
      child,
      isOlder,
      gpus,
      gib: gib || CARD_GIB,
      cards: [],
      said: "",
      plain: launcher[0] !== "unshare",
      fate: random(),
      ms: random() * (time === "2d" && older ? 2000 : 60),
    };
    entered++;
    live.add(one);
    child.stdin.on("error", () => {});
    child.stderr.on("data", (text) => {
      one.said += text;
      if (`${text}`.includes("starting ahead of")) tally.passes++;
    });
    child.stdout.once("data", (text) => live.has(one) && granted(one, `${text}`.trim().split(",")));
    child.on(
      "close",
      (status) => !over && live.delete(one) && tally.faults.push(`ended unasked (${status}): ${one.said}`),
    );
    return one;
  }

  function granted(one, cards) {
    tally.grants++;
    if (one.isOlder) tally.olderGrants++;
    if (new Set(cards.filter(Boolean)).size !== one.gpus)
      tally.faults.push(`short grant: ${cards} for ${one.gpus}`);
    one.cards = cards;
    for (const card of cards) {
      const booked = [...live].reduce((sum, other) => sum + (other.cards.includes(card) ? other.gib : 0), 0);
      if (booked > CARD_GIB) tally.faults.push(`double grant: ${card}`);
    }
    if (open) serve(one);
  }

  function serve(one) {
    // Node closes a child's input when it exits, which would end the grandchild too.
    const input = one.child.stdin;
    if (one.fate < 0.2 && one.plain) {
      one.child.stdin = null;
      tally.kills++;
      signal(one.child.pid);
    }
    setTimeout(
      () => {
        if (one.fate > 0.6) kill(one);
        else live.delete(one);
        input.end();
        const waiting = [...live].filter(({ cards }) => cards.length === 0);
        if (waiting.length > 0 && random() < 0.15) kill(pick(waiting));
        while (!over && entered <= total && live.size < crowd) enter();
      },
      one.ms + (one.fate < 0.2 ? 100 : 0),
    );
  }

  function kill(one) {
    live.delete(one);
    tally.kills++;
    signal(-one.child.pid);
  }

  const stuck = () =>
    `progress, after ${JSON.stringify(tally)}: ${[...live].slice(0, 3).map(({ said }) => said.slice(-300))}`;
  // The cards are filled so that one passes for certain: past a request for all, beside a long holder.
  const plain = { gib: 0, launcher: [], inJob: false };
  for (const [asked, isReady] of [
    [{ gpus: CARDS - 1, time: "2d", isOlder: false }, ({ cards }) => cards.length > 0],
    [{ gpus: CARDS }, ({ said }) => said.includes("waiting for")],
    [{ gpus: 1, time: "10m", isOlder: false }, ({ cards }) => cards.length > 0],
  ] as const) {
    const one = enter({ ...plain, ...asked });
    await until(() => isReady(one) || tally.faults.length > 0, stuck);
  }
  const first = Array.from({ length: crowd }, () => enter());
  await until(
    () =>
      first.every(({ said, cards }) => said.includes("waiting for") || cards.length > 0) ||
      tally.faults.length > 0,
    stuck,
    120,
  );
  open = true;
  for (const one of live) if (one.cards.length > 0) serve(one);
  while (live.size > 0 && tally.faults.length === 0) {
    const before = tally.grants;
    await until(() => tally.grants > before || live.size === 0 || tally.faults.length > 0, stuck);
  }
  finish();
  return tally;
}

function seeded(seed) {
  let state = seed % 2_147_483_647 || 1;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}
