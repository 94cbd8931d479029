export type Env = Readonly<Record<string, string | undefined>>;

/** Variables to set; `null` removes one. */
export type Variables = Record<string, string | null>;

/** `env` with `variables` applied; neither is changed. */
export function withVariables(
  env: Readonly<Record<string, string | undefined>>,
  variables: Variables,
): Record<string, string> {
  const entries = Object.entries({ ...env, ...variables });
  return Object.fromEntries(
    entries.filter((entry): entry is [string, string] => typeof entry[1] === "string"),
  );
}

/** The variables that are set, and whose names pass the test. */
export function pickVariables(env: Env, keep: (name: string) => boolean): Record<string, string> {
  return Object.fromEntries(
    Object.entries(env).filter(
      (entry): entry is [string, string] => entry[1] !== undefined && keep(entry[0]),
    ),
  );
}
