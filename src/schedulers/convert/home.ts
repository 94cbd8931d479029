import type { Profile } from "../../request/profile.js";
import { Resources } from "../../request/resources.js";
import { fullShapeOf } from "../../request/shape.js";
import type { Scheduler } from "../../units/scheduler.js";
import { kindOf } from "../file-kind.js";
import type { Work, Written } from "../kit/render.js";
import { emptyReading, examine } from "../parse.js";
import { PARSERS } from "../tables/parse.js";

export interface HomeRendering {
  request: Resources;
  to: Scheduler;
  profile: Profile;
  work: Work;
  notes: string[];
  /** Writes a request in allot's own words, and adds to the notes that it is given. */
  write(request: Resources, profile: Profile, notes: string[]): Written;
}

/** A script for the scheduler that it was written for; `undefined` if the work is no such script. */
export function writeAtHome({
  request,
  to,
  work,
  notes,
  write,
  ...given
}: HomeRendering): Written | undefined {
  const { original, from = to } = work;
  const home = to === "local" ? undefined : PARSERS[to].home;
  if (!home || original === undefined || from !== to || kindOf(original, "", to, []) !== to) return undefined;
  const profile = home.profileFor?.(original, given.profile) ?? given.profile;
  const read = (text: string): ReturnType<typeof examine> =>
    examine({ name: "", text, encoding: "utf-8", bom: false, crlfLine: null }, profile, to);
  const own = read(original);
  // What allot could not write in its own words may still be kept as it is.
  const isSame = own.request.equals(request);
  const oldNotes: string[] = [];
  const newNotes: string[] = [];
  const before = write(isSame ? new Resources() : own.request, profile, oldNotes);
  const after = isSame ? before : write(request, profile, newNotes);
  notes.push(...newNotes.filter((note) => !oldNotes.includes(note)));

  const amountsIn = (directives: string): string => {
    const { request: found, reading } = read(`#!/bin/sh\n${directives}${own.body}`);
    const { timeSeconds: _time, partition: _partition, ...amounts } = fullShapeOf(found);
    return reading.failures.length > 0 ? "" : JSON.stringify(amounts);
  };
  return home.keep({
    original,
    keepsBody: !work.command?.length && (work.body ?? "") === own.body && profile.setup.length === 0,
    mends: own.reading.mends,
    before,
    after,
    anew: () => write(request, profile, []),
    scratch: emptyReading(profile),
    hasWantedAmounts: (directives) => amountsIn(directives) === amountsIn(after.directives()),
    notes,
  });
}
