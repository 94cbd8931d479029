import { decodeText } from "../../src/host/user-file.js";
import { mergeRequest } from "../../src/request/given.js";
import { plainProfile } from "../../src/request/profile.js";
import { Resources } from "../../src/request/resources.js";
import { check } from "../../src/schedulers/check.js";
import { parseText } from "../../src/schedulers/parse.js";
import { renderAs } from "../../src/schedulers/render.js";

/** A profile that reads no file, with these changes to its dialects and other settings. */
export function site(changes = {}) {
  const profile = plainProfile();
  for (const [key, value] of Object.entries(changes)) {
    profile[key] = Array.isArray(value) ? value : { ...profile[key], ...value };
  }
  return profile;
}

const fileOf = (text) => ({ name: "job", ...decodeText(text) });

export const write = (request, to, options = {}, changes = {}) =>
  renderAs(Resources.from(request), to, site(changes), options);
export const read = (text, changes = {}) => parseText(fileOf(text), site(changes));
/** What `allot request --file` prints, with `changes` as its flags. */
export function convert(text, to, { changes = {}, dialects = {}, format = "script" } = {}) {
  const { request, body, scheduler: from, original, notes } = read(text, dialects);
  const wanted = mergeRequest({ fields: changes }, request, {}).request;
  const rendered = write(wanted, to, { body, from, original, format }, dialects);
  return { ...rendered, notes: [...notes, ...rendered.notes].join("\n") };
}
export const findings = (text) => check(fileOf(text), site()).findings;

/** What `make` gives, or `undefined` if the scheduler has no way to express it. */
export function unlessUnsupported(make) {
  try {
    return make();
  } catch (error) {
    if (error.code === "unsupported") return undefined;
    throw error;
  }
}
