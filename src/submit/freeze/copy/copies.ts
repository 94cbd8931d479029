// One submission's working copies on disk, in the directory that its record's `frozen.copies` names.
//
//   TAG-ITEM/fs/          an item's copy, with each file below its whole real path; TAG-ITEM@RANK is a further node's
//   TAG-ITEM/start.json   a `StartFile`
//   TAG-ITEM/script       the --file script, with its paths led into the copy
//   TAG-spare-*, TAG-draft-*, TAG-gone-*   copies that hold nothing of a job's
//   results/DIGEST        the path of a file or directory that any job made: see ../results.ts
//
// In the spool:
//
//   traces/.frozen-ITEM   a line `[place, real path]` for each changed file that the item's next attempt goes on from
//   traces/.frozen-last   empty: the last item has started, so no spare copy is kept

import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { messageOf } from "../../../errors.js";
import { makeDirectories, namesIn, randomName, readOrEmpty, tolerate } from "../../../system/files.js";
import { parseObject } from "../../../units/shape-check.js";
import { withVisibleControls } from "../../../units/words.js";
import type { FrozenPlace, JobRecord } from "../../record/format.js";
import { basename, join } from "../exact-path.js";
import { versionOfFile } from "../files.js";
import { ResultList } from "../results.js";
import { collectCopy, type Linked } from "./collect.js";
import { fillCopy } from "./fill.js";
import { realFilesFor } from "./real-files.js";
import { type FrozenTree, frozenTree } from "./tree.js";

const START_FILE = "start.json";
/** Below it, a copy has each file at its real path. */
const FILES = "fs";
/** An item's copy, and one on a further node. A copy of any other name holds nothing of a job's. */
const IN_USE = /^(\d+)(@\d+)?$/;

/** What is needed to collect a copy, in any process on any node. */
interface StartFile {
  root: string;
  /** For the name of a result that cannot have its own. */
  label: string;
  /** The file for allot's own lines. */
  errors: string;
  /** By their places in the copy. */
  linked: [string, Linked][];
}

export interface WorkingCopy {
  directory: string;
  /** What goes before a real path, to give its place in the copy. */
  base: string;
  tree: FrozenTree;
}

/** `undefined` for a job that is not frozen. */
export function copiesOfJob(record: JobRecord, spool: string): Copies | undefined {
  return record.frozen && new Copies(record.tag, spool, record.frozen);
}

export class Copies {
  constructor(
    private readonly tag: string,
    private readonly spool: string,
    private readonly place: FrozenPlace,
  ) {}

  /** Those that a job may have written in. */
  inUse(): { name: string; item: number }[] {
    return this.names().flatMap((name) =>
      IN_USE.test(name) ? { name, item: Number.parseInt(name, 10) } : [],
    );
  }

  /** It first collects one of that name, which may have the checkpoint of an attempt that was killed. */
  make(name: string, about: Pick<StartFile, "label" | "errors">): WorkingCopy {
    const [directory, draft] = [this.pathOf(name), this.pathOf(`draft-${name}`)];
    makeDirectories(this.place.copies);
    if (existsSync(directory)) this.collect(name);
    rmSync(draft, { recursive: true, force: true });
    // A used copy needs only a look at each file. Another item may take a spare first.
    for (const used of [name, ...this.spares()])
      if (!existsSync(draft)) tolerate(() => renameSync(this.pathOf(used), draft));
    mkdirSync(draft, { recursive: true, mode: 0o700 });

    const root = realpathSync.native(this.place.root);
    const tree = frozenTree(this.spool, this.place, root);
    const realFiles = realFilesFor(tree, this.resultsIn(root), this.continuedBy(name));
    fillCopy(join(draft, FILES), tree, realFiles);
    const linked = [...realFiles].map(([place, { path, stats }]): [string, Linked] => {
      return [place, { real: path, version: stats ? versionOfFile(stats) : null }];
    });
    const start: StartFile = { ...about, root, linked };
    writeFileSync(join(draft, START_FILE), JSON.stringify(start), { flush: true });
    // Only now, so that half a copy is never taken for a job's work.
    renameSync(draft, directory);
    return { directory, base: join(directory, FILES), tree };
  }

  /** Moves a copy's results to the real directories. Gives the reason if some are still in it. */
  tryCollect(name: string): string | undefined {
    try {
      this.collect(name);
      return undefined;
    } catch (error) {
      // Another process has finished it.
      if (!existsSync(this.pathOf(name))) return undefined;
      const root = readOrEmpty(() => realpathSync.native(this.place.root));
      const where = join(this.pathOf(name), FILES, root);
      return `some results are still in ${where} (${messageOf(error)}); allot status tries again to move them`;
    }
  }

  /** For one that has been collected: a later item takes it. */
  keepAsSpare(name: string): void {
    renameSync(this.pathOf(name), this.pathOf(`spare-${randomName()}`));
  }

  /** For one that has been collected. Out of sight first, so that half a copy is never collected. */
  remove(name: string): void {
    const away = this.pathOf(`gone-${randomName()}`);
    tolerate(() => renameSync(this.pathOf(name), away));
    rmSync(away, { recursive: true, force: true });
  }

  spares(): string[] {
    return this.names().filter((name) => name.startsWith("spare-"));
  }

  /** Spares, and what was being made or removed when its process was killed. */
  unused(): string[] {
    return this.names().filter((name) => !IN_USE.test(name));
  }

  private resultsIn(root: string): ResultList {
    return new ResultList(root, this.place.copies);
  }

  private collect(name: string): void {
    const [startFile, base] = [join(this.pathOf(name), START_FILE), join(this.pathOf(name), FILES)];
    const { root, label, errors, linked }: StartFile = JSON.parse(readFileSync(startFile, "utf8"));
    // On a full disk the moves matter more than these lines.
    const addLine = (file: string, line: string): void => tolerate(() => appendFileSync(file, `${line}\n`));
    collectCopy({
      base,
      realBase: realpathSync.native(base),
      tree: frozenTree(this.spool, this.place, root),
      linked: new Map(linked),
      startedMs: statSync(startFile).ctimeMs,
      results: this.resultsIn(root),
      label,
      onContinued: (place, real) => addLine(this.continuedFile(name), JSON.stringify([place, real])),
      onConflict(real, keptAs) {
        const line = `${real} has been written since this job's start or submission, so its own is ${basename(keptAs)}`;
        addLine(errors, `allot: ${withVisibleControls(line)}`);
      },
    });
  }

  private continuedBy(name: string): Map<string, string> {
    const lines = readOrEmpty(() => readFileSync(this.continuedFile(name), "utf8")).split("\n");
    return new Map(
      lines.map((line) => parseObject<[string, string]>(line)).filter((pair) => pair !== undefined),
    );
  }

  private continuedFile(name: string): string {
    return join(this.spool, "traces", `.frozen-${name}`);
  }

  private pathOf(name: string): string {
    return join(this.place.copies, `${this.tag}-${name}`);
  }

  private names(): string[] {
    const start = `${this.tag}-`;
    return namesIn(this.place.copies).flatMap((name) =>
      name.startsWith(start) ? name.slice(start.length) : [],
    );
  }
}
