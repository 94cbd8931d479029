import type { Group } from "../group.js";

export const ask: Group = {};
