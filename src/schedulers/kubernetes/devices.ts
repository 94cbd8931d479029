/** What a resource's name says that it measures. */
export interface Meaning {
  /** `measure` is memory, cores or the like of a device; `other` has nothing to do with one. */
  kind: "gpu" | "accelerator" | "measure" | "other";
  reason: string;
  /** How many units make a card. */
  perCard?: number;
  /** Whether the unit is itself the device's model. */
  namesModel?: boolean;
}

const gpu = (reason: string, more?: Partial<Meaning>): Meaning => ({ kind: "gpu", reason, ...more });

/** The names of the DeviceClasses that give GPUs. */
export const GPU_CLASS = /gpu|(^|[.-])mig([.-]|$)/i;
/** Under this, a container may ask for devices of any class as it does for a resource. */
const BY_CLASS = "deviceclass.resource.kubernetes.io/";

/** What the rule below cannot know. */
const KNOWN: [RegExp, string, Partial<Meaning>?][] = [
  [/\/mig-(\d+c\.)?\d+g\.\d+gb/, "MIG slices", { namesModel: true }],
  [/^amd\.com\/[sdtqc]px_nps\d+$/, "AMD partitions", { namesModel: true }],
  [/^gpu\.intel\.com\/(i915|xe)$/, "Intel cards, named by their driver"],
  [/^(koordinator\.sh\/gpu|tencent\.com\/vcuda-core)$/, "hundredths of a card", { perCard: 100 }],
];

/** A word of the unit that makes it something other than a count, alone or as in `gpumem` and `vcore`. */
const MEASURES: [string, string][] = [
  ["mem(?:ory)?|v?ram|[mg]i?b", "memory"],
  ["cores?|milli|compute|sm", "a share of the cores"],
  ["tiles?", "tiles of a card"],
  ["percent(?:age)?|pct|ratio|fraction|util(?:ization)?", "a percentage"],
  ["monitor(?:ing)?", "access for monitoring"],
  ["priority|power|bandwidth|direct|rdma|nics?|nvswitch", "a setting or a companion device"],
];

const ACCELERATOR = /^v?(tpu|[nix]pu|mlu|[dg]cu(num)?|gaudi|ascend|neuron(device|core)?)s?(\d\w*)?$/;
/** Sites rename NVIDIA's resource after the model, in a domain that its network cards share. */
const NVIDIA_MODEL =
  /^(([ahlvpkbm]|g[bh])\d{2,4}[a-z]{0,2}|[atl][24]g?|[rg]tx\w*|tesla|geforce|quadro|titan)$/;

/** Judges the unit, after the slash, so that a domain can neither hide a count nor make one. */
export function meaningOf(resource: string): Meaning {
  const name = resource.toLowerCase();
  const known = KNOWN.find(([pattern]) => pattern.test(name));
  if (known) return gpu(known[1], known[2]);
  const unit = name.slice(name.lastIndexOf("/") + 1);
  if (name.startsWith(BY_CLASS) && GPU_CLASS.test(unit)) return gpu("devices of a class of GPUs");
  if (unit === name && !unit.includes("gpu")) return { kind: "other", reason: "not a device" };

  const words = unit.split(/[-_.]/);
  const any = MEASURES.map(([pattern]) => pattern).join("|");
  for (const [pattern, measure] of MEASURES) {
    const word = new RegExp(`^(?:[a-z]*gpus?|[dg]cu|v|milli)?(?:${pattern})(?:${any}){0,2}$`);
    if (words.some((each) => word.test(each))) return { kind: "measure", reason: `${measure}, not a count` };
  }
  if (unit.includes("gpu"))
    return gpu(words.includes("shared") ? "shares, which may be of one card" : "GPUs");
  if (name.startsWith("nvidia.com/") && words.some((word) => NVIDIA_MODEL.test(word))) {
    return gpu("NVIDIA cards, named by their model", { namesModel: true });
  }
  if (words.some((word) => ACCELERATOR.test(word)))
    return { kind: "accelerator", reason: "an accelerator, but not a GPU" };
  return { kind: "other", reason: "not a GPU" };
}

/** `meaningOf`, for input in which the same few names come thousands of times. */
export function meanings(): (resource: string) => Meaning {
  const seen = new Map<string, Meaning>();
  return (resource) => {
    const meaning = seen.get(resource) ?? meaningOf(resource);
    seen.set(resource, meaning);
    return meaning;
  };
}

/** The devices that a process sees for this many thousandths: part of a card is a card. */
export function cardsIn(milli: bigint, { kind, perCard = 1 }: Meaning): number {
  const card = BigInt(perCard * 1000);
  return kind === "gpu" ? Number((milli + card - 1n) / card) : 0;
}
