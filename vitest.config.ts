import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const common = { setupFiles: ["test/support/setup.ts"], testTimeout: 60_000, hookTimeout: 60_000 };

/** Files that only compute are short, so they go last, and fill the time in which the slow ones end. */
class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const onlyComputes = ({ moduleId }: TestSpecification): number =>
      Number(/\/test\/(hooks|host|plan|request|schedulers|units)\/(?!round-trip)/.test(moduleId));
    return (await super.sort(files)).sort((a, b) => onlyComputes(a) - onlyComputes(b));
  }
}

export default defineConfig({
  test: {
    // Most tests wait for a process, so more workers than cores still pays.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        test: {
          ...common,
          name: "quick",
          // A new process for each file would be a sixth of the work. setup.ts still gives each fresh modules.
          isolate: false,
          maxWorkers: 4,
          // Vitest runs projects side by side only if they have as many workers.
          sequence: { groupOrder: 1 },
          include: ["test/**/*.test.ts"],
          exclude: ["test/clusters/**", "test/package/**"],
        },
      },
      {
        test: {
          ...common,
          name: "clusters",
          include: ["test/clusters/**/*.test.ts"],
          globalSetup: ["test/clusters/global-setup.ts"],
          testTimeout: 240_000,
          hookTimeout: 240_000,
        },
      },
      { test: { ...common, name: "package", include: ["test/package/**/*.test.ts"], testTimeout: 300_000 } },
    ],
  },
});
