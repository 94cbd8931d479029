import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "./support/allot.js";

// Files share a process, so a mock that stayed would fail whichever file came next.
test("a file that mocks a module takes the mock away again", () => {
  const folder = join(ROOT, "test");
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) =>
    name.endsWith(".ts"),
  );
  const mocks = files.flatMap((file) => {
    const text = readFileSync(join(folder, file), "utf8");
    return [...text.matchAll(/\bvi\.(?:mock|doMock)\(\s*("[^"]+")/g)].map(([, module]) => ({
      file,
      module,
      isTakenAway: text.includes(`vi.doUnmock(${module})`),
    }));
  });
  expect(mocks).not.toEqual([]);
  expect(mocks.filter(({ isTakenAway }) => !isTakenAway)).toEqual([]);
});
