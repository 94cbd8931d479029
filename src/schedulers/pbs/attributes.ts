/** One job, queue, node or server, as `qstat -f` and `pbsnodes` print it. */
export interface PbsObject {
  name: string;
  attributes: ReadonlyMap<string, string>;
}

/** A heading, and then indented attributes whose long values go on after a line break and a tab. */
export function parsePbsObjects(text: string): PbsObject[] {
  const objects: PbsObject[] = [];
  let attributes = new Map<string, string>();
  for (const line of text.replaceAll("\n\t", "").split("\n")) {
    const [, name, value] = /^ +(\S+) = (.*)/.exec(line) ?? [];
    if (name !== undefined && value !== undefined) {
      if (!attributes.has(name)) attributes.set(name, value);
    } else if (/^\S/.test(line)) {
      attributes = new Map();
      objects.push({ name: line.replace(/^(Job Id|Queue|Server): /, "").trim(), attributes });
    }
  }
  return objects;
}

/** The attributes `PREFIX.NAME`, by NAME. */
export function resourcesOf({ attributes }: PbsObject, prefix: string): Map<string, string> {
  const own = [...attributes].filter(([name]) => name.startsWith(`${prefix}.`));
  return new Map(own.map(([name, value]) => [name.slice(prefix.length + 1), value]));
}
