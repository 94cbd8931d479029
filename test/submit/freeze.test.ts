import { existsSync, mkdtempSync, readlinkSync, realpathSync, rmSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { outsideCopies } from "../../src/submit/freeze/code.js";
import { moveOver } from "../../src/submit/freeze/copy/move.js";
import { FrozenPaths } from "../../src/submit/freeze/redirect.js";
import { pruneStore } from "../../src/submit/freeze/store.js";
import { strandedResults } from "../../src/submit/freeze/working-copy.js";
import { project } from "./freeze-steps.js";
import { commitTree, sh, writeFiles } from "./freeze-support.js";

describe("what a frozen job sees", () => {
  test("edits and new files as they were, ignored data as it is, and no later code", async () => {
    const me = project({
      ".gitignore": "data\n*.bin\n_version.py\n",
      "run.sh": "echo committed\n",
      "model.py": "",
      "gone.txt": "",
      "lib/kept.txt": "kept\n",
      "data/x": "old\n",
      "lib/w.bin": "weights\n",
      "_version.py": "",
    });
    me.sh("echo 'echo edited' >run.sh; chmod +x run.sh; echo new >new.txt; rm gone.txt; touch allot-3.out");
    me.sh("touch -d @1000000000.5 new.txt; echo beside >../beside; echo above >../../above");
    const job = await me.frozen();
    me.sh("echo later | tee run.sh new.txt gone.txt late.py data/x late.csv _version.py; rm lib/kept.txt");
    me.sh("mkdir model; touch model/__init__.py");
    expect(job.run("./run.sh; cat new.txt lib/* data/x _version.py ../beside ../../above")).toBe(
      "edited\nnew\nkept\nweights\nlater\nlater\nbeside\nabove\n",
    );
    expect(job.run("LC_ALL=C ls; stat -c %.1Y new.txt").split("\n")).toEqual([
      ...["_version.py", "data", "late.csv", "lib", "model.py", "new.txt", "run.sh"],
      ...["1000000000.5", ""],
    ]);
    expect(me.read("run.sh")).toBe("later\n");
    expect(me.names("lib")).toEqual(["w.bin"]);
    expect(me.copies()).toEqual([]);
  });

  test("odd names, links and an unborn HEAD", async () => {
    const me = project(null);
    const names = ["a b", "-x", "é✓", "line\nbreak", 'q"\\', "*", "d ir/$x"];
    writeFiles(me.root, Object.fromEntries(names.map((name) => [name, "1"])));
    const raw = "\"$(printf 'caf\\351')\"";
    me.sh(`git init -q; mkdir ${raw}; printf 1 >${raw}/${raw}; printf 1 >../../outside; mkfifo pipe`);
    me.sh(`ln -s 'a b' near; ln -s "$PWD/a b" whole; ln -s ../../outside far; ln -s nowhere broken`);
    const job = await me.frozen();
    expect(job.record.code).toEqual({ commit: null, edited: true, frozen: true });
    me.sh(`find . ../../outside -name .git -prune -o -type f -exec sh -c 'printf 2 >"$0"' {} ';'`);
    const line = `find . -type f -exec cat {} +; echo; cat near whole far; readlink broken; echo r >${raw}/r${raw}`;
    expect(job.run(line)).toBe("11111111\n112nowhere\n");
    expect(me.sh(`cat ${raw}/r${raw}; readlink whole far`)).toBe(`r\n${me.root}/a b\n../../outside\n`);
  });

  test("a submodule, a repository within, and a directory that has become a link", async () => {
    const me = project({ "run.sh": "", "moved/f": "moved\n" });
    commitTree(join(me.home, "lib"), { f: "sub\n", ".gitignore": "big\n" });
    commitTree(join(me.root, "within"), { f: "within\n" });
    me.sh(
      "git -c protocol.file.allow=always submodule -q add ../../lib sub; echo 1 >sub/big; echo new >sub/g",
    );
    me.sh("mv moved ..; ln -s ../moved moved");
    const job = await me.frozen();
    me.sh("echo later | tee sub/f sub/g sub/big within/f");
    expect(job.run("cat sub/f sub/g sub/big within/f moved/f")).toBe("sub\nnew\nlater\nwithin\nmoved\n");
  });

  test("from a worktree's ignored subdirectory, which was reached by a link", async () => {
    const me = project({ "run.sh": "echo one\n", ".gitignore": "runs\n" });
    me.sh("git worktree add -q ../other; mkdir -p ../other/runs/a; ln -s work/other ../../short");
    const cwd = join(me.home, "short/runs/a");
    sh(cwd, "echo 'sh ../../run.sh' >go.sh");
    const job = await me.frozen({ cwd });
    sh(cwd, "echo 'echo two' >../../run.sh");
    const line = `sh go.sh; sh ${me.home}/short/run.sh; sh ${me.home}/work/other/run.sh; echo r >r; pwd`;
    const [first, second, third, ranIn] = job.run(line).split("\n");
    expect([first, second, third]).toEqual(["one", "one", "one"]);
    expect(sh(cwd, "cat r")).toBe("r\n");
    expect(outsideCopies(ranIn)).toBe(realpathSync(cwd));
    expect(ranIn).not.toBe(realpathSync(cwd));
  });

  test("a directory that git only keeps a place for is the real one", async () => {
    const me = project({ "run.sh": "", "out/.gitkeep": "" });
    (await me.frozen()).start("echo now >out/progress");
    expect(me.read("out/progress")).toBe("now\n");
  });

  test.each([
    ["/w/t/a.py", "/C/a.py"],
    ["--config=/w/t/src/b.py", "--config=/C/src/b.py"],
    ["cd /w/t && python '/w/t/x y.py' /w/t/src/*.py", "cd /C && python '/C/x y.py' /C/src/*.py"],
    ["-I/w/t/src/../src", "-I/C/src/../src"],
    ["PYTHONPATH=lib:/w/t:$X:/w/t/src:/usr", "PYTHONPATH=lib:/C:$X:/C/src:/usr"],
    ["/w/t/data/x /w/t/new.txt /w/t/../u", null],
    ["/w/t2/a.py /v/w/t/a.py /w/t.old", null],
    ["rsync a me@a.example.org:/w/t/src b:/w/t", null],
  ])("the paths in %s", (text, redirected) => {
    const paths = new FrozenPaths(["/w/t"], ["a.py", "src/b.py", "x y.py"]);
    expect(paths.redirected(text, "/C")).toBe(redirected ?? text);
  });

  test("variables lead into the copy, but for the home directory", () => {
    const env = { HOME: "/w/t", SLURM_SUBMIT_DIR: "/w/t", PYTHONPATH: "lib:/w/t/src" };
    expect(new FrozenPaths(["/w/t"], ["src/b.py"]).redirectedVariables(env, "/C")).toEqual({
      HOME: "/w/t",
      SLURM_SUBMIT_DIR: "/C",
      PYTHONPATH: "lib:/C/src",
    });
  });
});

describe("what a frozen job makes", () => {
  test("it arrives with its links, modes and times, and nothing real is deleted", async () => {
    const me = project({
      "run.sh": "",
      "src/a.txt": "a\n",
      "log.csv": "head\n",
      ".gitignore": "*.pt",
      "x.pt": "",
    });
    (
      await me.frozen()
    ).run(`mkdir -p out/deep empty src/__pycache__; echo 1 >out/deep/f; echo 2 >src/made; echo 3 >../up
      ln -s "$PWD/out/deep/f" out/last; touch -d @5 src/made src/__pycache__/a.pyc; chmod 555 out
      echo row >>log.csv; chmod +x run.sh; rm src/a.txt x.pt`);
    expect(
      me.sh(
        "cat out/last src/made ../up log.csv src/a.txt; stat -c %Y src/made; stat -c %a out; chmod 755 out",
      ),
    ).toBe("1\n2\n3\nhead\nrow\na\n5\n555\n");
    expect(readlinkSync(join(me.root, "out/last"))).toBe(join(me.root, "out/deep/f"));
    expect(statSync(join(me.root, "run.sh")).mode & 0o100).toBe(0o100);
    expect(me.names()).toEqual([".git", ".gitignore", "empty", "log.csv", "out", "run.sh", "src", "x.pt"]);
    expect(me.names("src")).toEqual(["a.txt", "made"]);
  });

  test("it never goes over what the user has written since, and its next attempt goes on from its own", async () => {
    const me = project({ "log.csv": "head\n", ".gitignore": "*.pt", "old.pt": "old\n" });
    const job = await me.frozen();
    me.sh("echo user >log.csv");
    job.start("echo job | tee -a log.csv new.txt same next file; mv next old.pt; mkdir dir; echo job >dir/f");
    me.sh("echo user | tee new.txt old.pt dir; echo job >same; mkdir file");
    job.end();
    expect(me.sh("cat log.csv new.txt old.pt dir")).toBe("user\n".repeat(4));
    expect(me.sh("cat log.allot-7.csv new.allot-7.txt old.allot-7.pt dir.allot-7/f file.allot-7")).toBe(
      `head\n${"job\n".repeat(5)}`,
    );
    expect(me.names().filter((name) => name.startsWith("same"))).toEqual(["same"]);
    expect(job.said()).toMatch(/^allot: \S+\/new\.txt has been written .* is new\.allot-7\.txt$/m);
    expect(job.run("cat old.pt; echo again >next; mv next old.pt")).toBe("job\n");
    expect(me.sh("cat old.pt old.allot-7.pt")).toBe("user\nagain\n");
  });

  test("a file that is written between the look and the move stays", () => {
    const { root, read, names, sh: run } = project(null);
    writeFiles(root, { mine: "job", real: "old" });
    const [from, to] = [join(root, "mine"), join(root, "real")];
    const old = statSync(to);
    run("printf newer >real");
    expect(moveOver(from, to, statSync(from), old, "x")).toBe(false);
    expect([read("mine"), read("real"), names()]).toEqual(["job", "newer", ["mine", "real"]]);
  });

  const STEP = `n=$(($(cat step 2>/dev/null || echo 0) + 1)); echo $n >>log.csv; echo $n >next
    [ ! -e step ] || mv step step.old; mv next step
    [ ! -e ckpt ] || mv ckpt ckpt-$n; mkdir ckpt; echo $n >ckpt/w; sh run.sh; echo 'echo spoilt' >run.sh`;
  const expectThreeSteps = (me, job) => {
    expect([job.start(STEP), job.start(STEP), job.start(STEP)]).toEqual(["one\n", "one\n", "one\n"]);
    job.seenEnded();
    expect(me.read("step")).toBe("2\n");
    job.seenEnded(0);
    expect(me.sh("cat step step.old log.csv ckpt/w ckpt-3/w ckpt-2/w").split("\n").join(" ")).toBe(
      "3 2 head 1 2 3 3 2 1 ",
    );
    expect(me.names().filter((name) => name.includes("allot"))).toEqual([]);
  };

  test("each attempt finds the checkpoint of one that was killed, and a later look brings the last home", async () => {
    const me = project({ "run.sh": "echo one\n", "log.csv": "head\n" });
    expectThreeSteps(me, await me.frozen());
    expect(me.copies()).toEqual([]);
  });

  test.runIf(existsSync("/dev/shm"))("also when the git directory is on another file system", async () => {
    const me = project({ "run.sh": "echo one\n", "log.csv": "head\n" });
    const far = mkdtempSync("/dev/shm/allot-test-");
    onTestFinished(() => rmSync(far, { recursive: true }));
    me.sh(`mv .git ${far}/git; echo 'gitdir: ${far}/git' >.git`);
    expectThreeSteps(me, await me.frozen());
  });

  test("items see no change of another's to a tracked file, and share their directories", async () => {
    const me = project({ "table.csv": "head\n" });
    const [sweep, other] = [await me.frozen({ items: 4 }), await me.frozen()];
    const line = (n) => `cat table.csv; echo ${n} >>table.csv; mkdir -p out; echo ${n} >out/${n}`;
    const seen = [sweep.start(line(1), 1), sweep.start(line(2), 2)];
    for (const item of [2, 1]) sweep.end(item);
    expect(me.copies()).toEqual([expect.stringContaining("-spare-"), expect.stringContaining("-spare-")]);
    seen.push(sweep.start(line(3), 3));
    expect(me.copies()).toHaveLength(2);
    sweep.end(3);
    seen.push(sweep.run(line(4), 4), other.run("cat table.csv"));
    expect(seen).toEqual(Array(5).fill("head\n"));
    expect(me.sh("cat out/*; tail -qn1 table.allot-7_[134].csv table.csv")).toBe("1\n2\n3\n4\n1\n3\n4\n2\n");
    expect(me.copies()).toEqual([]);
  });

  test("earlier jobs' results are data, also where git does not ignore them", async () => {
    const me = project();
    me.sh("echo stale >score");
    const [first, second] = [await me.frozen({ output: "logs/train.log" }), await me.frozen()];
    writeFiles(me.root, { "logs/train.log": "" });
    first.run("echo fresh >score; echo 'echo made' >made.sh; mkdir out; truncate -s 600M out/model big");
    expect(second.run("cat score; sh made.sh; stat -c %s out/model")).toBe(`fresh\nmade\n${600 << 20}\n`);
    me.sh("rm made.sh");
    expect((await me.prepared()).record.code).toEqual({ commit: me.commit, edited: false, frozen: true });
    me.sh("echo mine >next; mv next score");
    const third = await me.frozen();
    me.sh("echo later >score");
    expect(third.run("cat score")).toBe("mine\n");
  });

  test("a job that waited for one that was killed finds its results", async () => {
    const me = project();
    const [first, second] = [await me.frozen(), await me.frozen({ freeze: false })];
    first.start("echo saved >result");
    second.record.after.push({ tag: first.record.tag, id: "local:7", item: null });
    expect(second.run("cat result")).toBe("saved\n");
  });

  test("what cannot be moved is kept and reported, and is moved once it can be", async () => {
    const me = project({ "src/a": "" });
    const job = await me.frozen();
    job.start("echo 1 >src/result; echo 2 >other");
    me.sh("mv src ../src; touch src");
    const where = /^some results are still in (\S+) /.exec(job.end())?.[1];
    expect(sh(where, "cat src/result") + me.read("other")).toBe("1\n2\n");
    job.seenEnded(0);
    expect(strandedResults(job.submission, null)).toEqual([expect.stringContaining(where)]);
    me.sh("rm src");
    expect(job.end()).toBeUndefined();
    expect(me.read("src/result")).toBe("1\n");
  });
});

describe("at submission", () => {
  test("equal content is stored once, and is freed with the last record that has it", async () => {
    const me = project();
    const mebibytes = () => Math.floor(Number(sh(me.state, "du -sb .").split("\t")[0]) / 2 ** 20);
    me.sh("head -c 2M /dev/urandom >a; cp a b; head -c 1M /dev/urandom >c");
    const first = await me.frozen();
    me.sh("rm c; mv b moved; echo 'echo two' >run.sh");
    const second = await me.frozen();
    expect(mebibytes()).toBe(3);
    rmSync(first.submission.directory, { recursive: true });
    pruneStore(me.state);
    expect(mebibytes()).toBe(2);
    expect(second.run("sh run.sh; cksum <moved")).toBe(`two\n${me.sh("cksum <a")}`);
    rmSync(second.submission.directory, { recursive: true });
    pruneStore(me.state);
    expect(sh(me.state, "find frozen -type f")).toBe("");
  });

  test("a file that was seen before is stored again if it has changed, whatever its size and time", async () => {
    const me = project({ a: "1", b: "1" });
    // Only files that have settled are remembered.
    const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 3_600_000);
    onTestFinished(() => clock.mockRestore());
    await me.frozen();
    expect(sh(me.state, "cat frozen/seen/*")).toContain('["a",');
    me.sh("touch -r a ../time; printf 2 >a; touch -r ../time a");
    expect((await me.frozen()).run("cat a b")).toBe("21");
  });

  test("damaged code is never run", async () => {
    const me = project();
    const job = await me.frozen();
    sh(job.submission.directory, "for pack in frozen/[0-9a-f]*; do chmod u+w $pack; echo x >$pack; done");
    expect(() => job.start("true")).toThrow(/frozen code is damaged/);
  });

  test("it is refused outside git and above its size, and nothing is written", async () => {
    const me = project();
    await expect(me.prepared({ cwd: me.home })).rejects.toThrow(/--freeze needs a git tree/);
    await expect(me.prepared({ env: { ...me.env, PATH: me.home } })).rejects.toThrow(/git is not on PATH/);
    await me.prepared();
    writeFiles(me.root, { "data/a.bin": "", "b.bin": "" });
    truncateSync(join(me.root, "data/a.bin"), 2 ** 40);
    truncateSync(join(me.root, "b.bin"), 2 ** 20);
    await expect(me.prepared()).rejects.toThrow(
      /at most 512 MiB.* the largest are data\/a.bin \(1 TiB\), b.bin \(1 MiB\), run.sh/,
    );
    expect([existsSync(me.state), existsSync(join(me.root, ".git/allot-frozen"))]).toEqual([false, false]);
  });

  test("allot's records are not frozen when they lie in the tree", async () => {
    const me = project();
    const env = { ...me.env, XDG_STATE_HOME: join(me.root, "state") };
    await me.frozen({ env });
    const job = await me.frozen({ env });
    expect(job.record.code.edited).toBe(false);
    expect(job.run("find . -type f")).toBe("./run.sh\n");
  });

  test("an editable install of the tree is warned of, until PYTHONPATH goes before it", async () => {
    const me = project({ "src/pkg/__init__.py": "", ".gitignore": ".venv\n" });
    const site = ".venv/lib/python3.12/site-packages";
    writeFiles(me.root, { [`${site}/other.pth`]: `${me.root}/.venv/extra\n${me.root}-old/src\n` });
    expect((await me.prepared()).notes).toEqual([]);
    writeFiles(me.root, {
      [`${site}/__editable__.pkg-1.pth`]: `${me.root}/src\n`,
      [`${site}/__editable___pkg_1_finder.py`]: `MAPPING = {'pkg': '${me.root}/src/pkg'}\n`,
    });
    const warning = expect.stringContaining(
      `live code in ${me.root}/src; --env 'PYTHONPATH=${me.root}/src' `,
    );
    expect((await me.prepared()).notes).toEqual([warning, warning]);
    expect((await me.prepared({ variables: { PYTHONPATH: "src" } })).notes).toEqual([]);
  });
});
