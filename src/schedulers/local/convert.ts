import type { Converter } from "../kit/convert.js";

/** A plain script has no options. `allot submit` runs an array's items itself. */
export const localConverter: Converter = {
  target: () => ({ facts: { index: "${ALLOT_ITEM-}" } }),
};
