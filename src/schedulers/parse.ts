import { readUserFile } from "../host/user-file.js";
import { parseDocuments } from "../request/documents.js";
import { readRequestFile } from "../request/file.js";
import type { Profile } from "../request/profile.js";
import { within } from "../request/values.js";
import type { ParsedScript } from "./parsed.js";

/** The request in a file; `-` is standard input. */
export function parseFile(path: string, _profile: Profile): ParsedScript {
  const { text, name } = readUserFile(path);
  const request = within(name, () => readRequestFile(parseDocuments(text, { name })[0]));
  return { request, notes: [], body: "", scheduler: null };
}
