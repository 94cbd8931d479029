import { dashOption, type Option } from "../kit/render.js";

/** How many words follow each of qsub's options. The last line is Altair Grid Engine's additions. */
export function qsubArity(name: string): number | undefined {
  const among = (names: string): boolean => names.split(/\s+/).includes(name);
  if (among("clear cwd h hard help notify soft terse verify V")) return 0;
  if (among("pe")) return 2;
  return QSUB_VALUED.split(/\s+/).includes(name) ? 1 : undefined;
}

export const QSUB_VALUED = `@ a ac ar A b binding c ckpt C dc dl e he hold_jid hold_jid_ad i j js jsv l m M masterq
now N o ot P p pty q R r sc shell sync S t tc v w wd
jc masterl mbind par rou si tcon umask xd xdv`;

/** Only halves, quarters and so on add up exactly in Grid Engine's books. */
export function dividesAmongSlots(gpus: number, slots: number): boolean {
  return (gpus * 1024) % slots === 0;
}

/** `soft-l` is `-l` between `-soft` and `-hard`. */
export function qsubOption(key: string, value?: string): Option {
  if (key.startsWith("soft-")) return ["-soft", ...dashOption(key.slice(5), value), "-hard"];
  return key === "binding" || key === "pe"
    ? [`-${key}`, ...(value ?? "").split(" ")]
    : dashOption(key, value);
}
