import type { Group } from "../group.js";

export const send: Group = {};
