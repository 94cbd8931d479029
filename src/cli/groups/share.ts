import type { Group } from "../group.js";

export const share: Group = {};
