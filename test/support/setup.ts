import fc from "fast-check";
import { vi } from "vitest";

// Files share a process, but not the state of a module.
vi.resetModules();
vi.useRealTimers();

// Seeded, so that a failure can be repeated. ALLOT_TEST_SEED tries other inputs.
fc.configureGlobal({ seed: Number(process.env.ALLOT_TEST_SEED ?? 20_260_101), numRuns: 200 });
