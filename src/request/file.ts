import { Resources, type ResourcesInput } from "./resources.js";
import { checkVersion, lowerWords, readTable } from "./values.js";

export const REQUEST_FORMATS = ["toml", "yaml", "json"] as const;
export type RequestFormat = (typeof REQUEST_FORMATS)[number];

/** The request in a file's plain data: its fields, or what `allot request --json` printed. */
export function readRequestFile(data: unknown): Resources {
  const { version, ...fields } = readTable(data, "a request");
  checkVersion(version);
  return Resources.from(
    ("request" in fields && "shape" in fields ? fields.request : fields) as ResourcesInput,
  );
}

/** Keys are in snake_case, except in JSON. */
export function formatRequestFile(request: Resources, format: RequestFormat): string {
  if (format === "json") return `${JSON.stringify({ version: 1, ...request.toJSON() }, null, 2)}\n`;
  const fields = Object.entries(request.toJSON()).map(([key, value]) => [lowerWords(key, "_"), value]);
  const data = { version: 1, ...Object.fromEntries(fields) };
  // As YAML 1.1, so that older readers too take 2:00:00 for text.
  if (format === "yaml")
    return (require("yaml") as typeof import("yaml")).stringify(data, { version: "1.1" });
  return `${(require("smol-toml") as typeof import("smol-toml")).stringify(data).trimEnd()}\n`;
}
