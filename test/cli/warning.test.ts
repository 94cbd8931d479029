// The warning before a time limit, on the local queue.

import { expect, test } from "vitest";
import { shellPassesOn, trapsSignal } from "../../src/submit/worker/warning/script-text.js";
import { user } from "../submit/support.js";
import { until } from "../support/allot.js";

/** The warning comes a second after the start, and the limit never does. */
const early = (signal = "USR1") => ["--time", "1h", "--signal", `${signal}@59m59s`];

/** It notes each signal in NAME.got, says that it is ready, and ends once there is a file named go. */
const TRAINER = `my ($name, $signal, $workers) = @ARGV;
$SIG{$signal} = sub { open my $f, ">>", "$name.got"; print $f "$who\\n" };
$who = "trainer";
for (1 .. $workers) { if (!fork) { $who = "worker"; last } }
open my $f, ">", "$name.ready"; close $f;
select undef, undef, undef, 0.05 until -e "go";
1 while wait > 0;`;

const WRAPPERS = {
  plain: "sh -c 'perl trainer.pl plain $SIGNAL; echo $? > plain.end'",
  forks: "sh -c 'perl trainer.pl forks $SIGNAL 2; echo $? > forks.end'",
  exitTrap: "bash exit-trap.sh",
  timeout: "sh -c 'timeout 1h perl trainer.pl timeout $SIGNAL; echo $? > timeout.end'",
  node: "node wrapper.cjs",
  titled: "node titled.cjs",
  late: "sh -c 'until [ -e \"$ALLOT_STOP_FILE\" ]; do sleep 0.05; done; perl trainer.pl late $SIGNAL; echo $? > late.end'",
};

const nodeWrapper = (name) =>
  `const { status } = require("child_process").spawnSync("perl", ["trainer.pl", "${name}", process.env.SIGNAL]);
   require("fs").writeFileSync("${name}.end", status + "\\n");`;

function withTrainer() {
  const me = user();
  me.write("trainer.pl", TRAINER);
  return me;
}

test.each(["USR1", "TERM"])(
  "%s reaches the program that handles it once, and harms no wrapper",
  async (signal) => {
    const me = withTrainer();
    me.write("titled.cjs", `process.title = "npm run"; ${nodeWrapper("titled")}`);
    me.write(
      "exit-trap.sh",
      `# trap it: kill -USR1\ntrap 'echo $? > exitTrap.end; true sleep 10 15' EXIT\nperl trainer.pl exitTrap "$SIGNAL"\n`,
    );
    me.write("wrapper.cjs", nodeWrapper("node"));
    me.write("all.sh", `${Object.values(WRAPPERS).join(" &\n")} &\nwait\n`);
    const id = await me.submit([...early(signal), "--env", `SIGNAL=${signal}`, "sh", "all.sh"]);
    const names = Object.keys(WRAPPERS);
    await until(() => names.every((name) => me.has(`${name}.got`)));
    me.write("go", "");
    expect(await me.json(["wait", id])).toMatchObject({ state: "completed", warned: true });
    for (const name of names)
      expect([name, me.read(`${name}.got`), me.read(`${name}.end`)]).toEqual([name, "trainer\n", "0\n"]);
    // Node would have said that its debugger listens.
    expect((await me.run(["logs", id])).stdout).toBe("");
  },
);

test("a script's own trap runs, and its program is warned once whether or not the trap passes it on", async () => {
  const me = withTrainer();
  const script = (name, action) =>
    `trap 'true' EXIT
     trap 'echo trap >> ${name}.trap; until [ -e ${name}.ready ]; do sleep 0.05; done; ${action}' USR1
     perl trainer.pl ${name} USR1 & wait; wait`;
  me.write("passes.sh", script("passes", "kill -USR1 $!"));
  me.write("keeps.sh", script("keeps", "true"));
  me.write(
    "own.cjs",
    `process.on("SIGUSR1", () => { require("fs").writeFileSync("own.got", ""); process.exit(); }); setInterval(() => {}, 50);`,
  );
  // A script that already catches everything cannot be seen to set its trap, so the warning must come after that.
  const id = await me.submit([
    "--time",
    "1h",
    "--signal",
    "USR1@59m56s",
    "sh",
    "-c",
    "bash passes.sh & bash keeps.sh & node own.cjs; wait",
  ]);
  await until(() => ["passes.got", "keeps.got", "keeps.trap", "own.got"].every(me.has));
  me.write("go", "");
  expect((await me.json(["wait", id])).state).toBe("completed");
  expect(["passes.got", "keeps.got", "passes.trap", "keeps.trap"].map(me.read)).toEqual([
    "trainer\n",
    "trainer\n",
    "trap\n",
    "trap\n",
  ]);
});

test("each of several tasks is warned, and one that dies of it has run out of time", async () => {
  const me = withTrainer();
  const id = await me.submit([
    ...early(),
    "--tasks",
    "2",
    "sh",
    "-c",
    "exec perl trainer.pl rank$ALLOT_RANK USR1",
  ]);
  await until(() => me.has("rank0.got") && me.has("rank1.got"));
  me.write("go", "");
  expect((await me.json(["wait", id])).state).toBe("completed");
  expect([me.read("rank0.got"), me.read("rank1.got")]).toEqual(["trainer\n", "trainer\n"]);

  const reraises = '$SIG{USR1} = sub { $SIG{USR1} = "DEFAULT"; kill USR1, $$ }; sleep 1 while 1';
  expect(await me.json(["submit", ...early(), "--wait", "perl", "-e", reraises])).toMatchObject({
    state: "timeout",
    reason: "it died of the warning, SIGUSR1",
  });
});

test("a program that another with a handler started is warned too, unless that one passes it on", async () => {
  const me = withTrainer();
  const parent = (name, action) =>
    `$SIG{USR1} = sub { select undef, undef, undef, 0.05 until -e "${name}.ready"; ${action} };
     $child = fork or exec "perl", "trainer.pl", "${name}", "USR1"; 1 while wait > 0`;
  me.write("rank0.pl", parent("rank1", ""));
  me.write("passes.pl", parent("passed", "kill USR1, $child"));
  const id = await me.submit([...early(), "sh", "-c", "perl rank0.pl & perl passes.pl; wait"]);
  await until(() => me.has("rank1.got") && me.has("passed.got"));
  me.write("go", "");
  await me.json(["wait", id]);
  expect([me.read("rank1.got"), me.read("passed.got")]).toEqual(["trainer\n", "trainer\n"]);
});

test.each([
  ["trap 'save' USR1", true, false],
  ["trap save TERM SIGUSR1", true, false],
  ['trap "\n  save\n" 10', true, false],
  ["trap 'kill -s USR1 $pid' usr1", true, true],
  ["trap 'kill -10 $pid' TERM", false, true],
  ['pass() { kill -"$1" $pid; }; trap "pass USR1" USR1', true, true],
  ["trap 'kill $monitor; sleep 10' EXIT", false, false],
  ["trap 'kill $monitor' USR1", true, false],
])("what a shell script does with USR1: %s", (script, traps, passesOn) => {
  expect([trapsSignal(script, "USR1"), shellPassesOn(script, "USR1")]).toEqual([traps, passesOn]);
});
