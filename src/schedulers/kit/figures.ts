// Times and sizes as schedulers' clients print them.

/** `[D-][[HH:]MM:]SS[.mmm]`, as seconds. */
export function clockSeconds(text: string | undefined): number | undefined {
  const [, days = "0", rest] = /^(?:(\d+)-)?(\d[\d:.]*)$/.exec(text?.trim() ?? "") ?? [];
  return rest === undefined
    ? undefined
    : Number(days) * 86_400 + rest.split(":").reduce((total, part) => total * 60 + Number(part), 0);
}

/** `3500kb`, `1.5G`, `12 Mbytes`, as bytes. Zero is how schedulers say that they did not measure. */
export function sizeBytes(text: string | undefined, bare = 1): number | undefined {
  const [, amount, unit] = /^(\d+\.?\d*)\s*([kmgt])?/i.exec(text?.trim() ?? "") ?? [];
  const scale = unit ? 1024 ** ("kmgt".indexOf(unit.toLowerCase()) + 1) : bare;
  return Math.round(Number(amount) * scale) || undefined;
}
