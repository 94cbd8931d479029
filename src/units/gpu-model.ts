/**
 * Whether what a user typed names this model, by whole words, whatever their case and separators.
 * `a100-80gb` is in `NVIDIA A100-SXM4-80GB` and `rtx4090` in `GeForce RTX 4090`, but `a10` is in neither.
 */
export function namesModel(typed: string, model: string): boolean {
  const words = wordsOf(model);
  const runs = words.flatMap((_, from) =>
    words.slice(from).map((_, more) => words.slice(from, from + more + 1).join("")),
  );
  const wanted = wordsOf(typed);
  return wanted.length > 0 && (runs.includes(wanted.join("")) || wanted.every((word) => runs.includes(word)));
}

/** A MIG profile such as `3g.40gb` is one word, so that `40gb` does not name it. */
function wordsOf(name: string): string[] {
  // LSF writes names with no spaces, such as TeslaV100.
  const spaced = name.replace(/(?<=[a-z]{4})(?=[A-Z])|(?<=[A-Z]{6})(?=[A-Z]\d)/g, " ");
  return spaced.toLowerCase().match(/[a-z\d]+(?:\.\d+gb)?/g) ?? [];
}
