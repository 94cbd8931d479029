import { defineConfig } from "vitest/config";

const common = { setupFiles: ["test/support/setup.ts"], testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    // Most tests wait for a process, so more workers than cores still pays.
    maxWorkers: 3,
    projects: [
      {
        test: {
          ...common,
          name: "quick",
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
