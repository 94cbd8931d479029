import type { Group } from "../group.js";

export const cluster: Group = {};
