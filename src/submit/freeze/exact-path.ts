// `node:path`, for names that may not be UTF-8. The executable's own puts U+FFFD in place of such bytes.

import path from "node:path";
import { decodeExactly, encodeExactly, RAW_BYTES } from "../../units/bytes.js";

function exact<Paths extends string[]>(call: (...paths: Paths) => string): (...paths: Paths) => string {
  return (...paths) => {
    if (paths.every((each) => each.search(RAW_BYTES) < 0)) return call(...paths);
    const asBytes = paths.map((each) => encodeExactly(each).toString("latin1")) as Paths;
    return decodeExactly(Buffer.from(call(...asBytes), "latin1"));
  };
}

export const basename = (of: string): string => exact<[string]>(path.basename)(of);
export const dirname = (of: string): string => exact(path.dirname)(of);
export const extname = (of: string): string => exact(path.extname)(of);
export const join = (...paths: string[]): string => exact(path.join)(...paths);
export const relative = (from: string, to: string): string => exact(path.relative)(from, to);
export const resolve = (...paths: string[]): string => exact(path.resolve)(...paths);
