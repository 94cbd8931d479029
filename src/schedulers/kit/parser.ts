import type { Extras } from "../../request/extras.js";
import type { Profile } from "../../request/profile.js";
import type { OwnScript } from "./keep-directives.js";
import type { ParsedScript, Reading } from "./parse.js";
import type { PodTemplate } from "./pods.js";
import type { Written } from "./render.js";

/** Its notes replace those of `parseDocuments`, most of which tell of what a request cannot hold. */
export interface KeptTemplate {
  template: PodTemplate;
  notes: string[];
}

/** How a scheduler's job files are known and read. */
export interface Parser {
  /** What starts a directive, and how to find one, however it was mistyped. */
  marker?: { text: string; pattern: RegExp };
  /** Knows a job file of its own that has no directives. */
  recognises?(text: string): boolean;
  /** Fills in a reading, and returns the body. */
  parse?(reading: Reading, text: string): string;
  /** For a scheduler whose job files are YAML or JSON. `undefined` if these are not its own. */
  parseDocuments?(documents: readonly unknown[], name: string, profile: Profile): ParsedScript | undefined;
  /** All that a manifest says of its pods, for when it is submitted to this same scheduler. */
  templateOf?(documents: readonly unknown[], name: string, profile: Profile): KeptTemplate;
  /** How a job file is written again for this same scheduler. */
  home?: {
    keep(own: OwnScript): Written;
    /** The profile whose dialect is the script's own. */
    profileFor?(original: string, profile: Profile): Profile;
  };
  /** What it does with a file whose lines end in CRLF. */
  crlf: "refused" | "passed-on" | "read";
  /** The extra options that leave the number of nodes to it. */
  openNodes?: Extras;
}
