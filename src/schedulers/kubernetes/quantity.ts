import { AllotError } from "../../errors.js";
import { quoted } from "../../units/words.js";

const QUANTITY = /^([+-]?)(\d{0,100})(?:\.(\d{0,100}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,18}))?$/;
const POWERS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const MAX_BINARY = (2n ** 63n - 1n) * 1000n;
/** Far beyond any resource; it keeps `1e999999999` from filling memory. */
const MAX_EXPONENT = 1000;

/**
 * A Kubernetes quantity in thousandths, rounded up, which is how the API server stores a resource.
 * It takes the server's oddities too: `5.`, `+1Gi`, and `Gi` for 0.
 */
export function parseQuantity(value: unknown, what = "the quantity"): bigint {
  const text = typeof value === "number" || typeof value === "string" ? String(value) : undefined;
  const typed = text?.replace(/^ +|(?<! ) +$/g, "");
  const [match, sign, whole = "", fraction = "", binary, decimal = "", exponent = "0"] =
    QUANTITY.exec(typed ?? "") ?? [];
  const power = POWERS[decimal] ?? Number(exponent);
  // The server reads a missing number as 0 only on its path for small suffixes.
  const empty = whole + fraction === "" && (binary === "P" || binary === "E" || power < -9);
  if (!match || empty || Math.abs(power) > MAX_EXPONENT)
    throw notQuantity(what, text ?? JSON.stringify(value) ?? "");

  const bits = binary ? 10 * ("KMGTPE".indexOf(binary) + 1) : 0;
  const digits = BigInt(whole + fraction) << BigInt(bits);
  const shift = power + 3 - fraction.length;
  const scale = 10n ** BigInt(Math.abs(shift));
  const exact = shift >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  const milli = binary && exact > MAX_BINARY ? MAX_BINARY : exact;
  return sign === "-" ? -milli : milli;
}

/** Thousandths as whole units, rounded up. */
export function wholeUnits(milli: bigint): number {
  return Number((milli + 999n) / 1000n);
}

function notQuantity(what: string, text: string): AllotError {
  const [, amount, prefix] = /^\s*([\d.]{1,30})\s*([kmgtp])i?b?\s*$/i.exec(text) ?? [];
  return new AllotError("bad-input", `${what} is ${quoted(text)}, which is not a Kubernetes quantity`, {
    hint:
      prefix && !/\sm\s*$/.test(text)
        ? `did you mean ${amount}${prefix.toUpperCase()}i?`
        : "write a number such as 2, 500m, 3k or 1.5Gi",
  });
}
