import type { Parser } from "../kit/parse.js";

export const fluxParser: Parser = {
  marker: { text: "# flux:", pattern: /^#[ \t]*(flux|FLUX):[ \t]*-/m },
  crlf: "passed-on",
};
