// One card that has fallen off the bus fails every question about all cards. The others answer when they are named.

export const LOST = "it has fallen off the bus";

/** nvidia-smi writes eight digits of the PCI domain, and the kernel four. */
export function pciAddressIn(text: string): string | undefined {
  const address = /(?:[\da-f]{4})?[\da-f]{4}:[\da-f]{2}:[\da-f]{2}\.\d/i.exec(text)?.[0];
  return address?.toLowerCase().replace(/^0000(?=[\da-f]{4}:)/, "");
}

/** Adds the addresses of the cards that nvidia-smi's output calls lost. */
export function noteLost(output: string, lost: Set<string>): void {
  for (const line of output.split("\n")) {
    const address = /device handle for|GPU is lost|GPU requires reset/i.test(line) && pciAddressIn(line);
    if (address) lost.add(address);
  }
}

/** The arguments that leave out the lost cards; `undefined` if that leaves none. */
export function withoutLost(
  addresses: readonly (string | null | undefined)[],
  lost: ReadonlySet<string>,
): string[] | undefined {
  if (lost.size === 0) return [];
  const sound = new Set(addresses.filter((address) => address && !lost.has(address)));
  return sound.size > 0 ? [`--id=${[...sound].join(",")}`] : undefined;
}
