import type { ClientCall, Site } from "../kit/control.js";
import { ask } from "../kit/control-steps.js";

/** For the context and namespace that took the submission. */
export function kubectlCall({ settings }: Site, args: readonly string[]): ClientCall {
  const place = ["context", "namespace"].flatMap((key) =>
    settings[key] ? [`--${key}=${settings[key]}`] : [],
  );
  return { command: "kubectl", args: [...place, ...args] };
}

export function kubectl(site: Site, args: readonly string[], harmless?: RegExp): Promise<string> {
  return ask(site, "kubectl", kubectlCall(site, args).args, harmless);
}
