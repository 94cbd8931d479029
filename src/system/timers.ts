/** As in node:timers/promises, which would be one more module to load at each start. */
export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
