import { expect, test } from "vitest";
import { gpusOnHost } from "../../src/hooks/demand.js";

const ONE_HOST = "node1 2 a.q@node1 UNDEFINED\nnode1 8 b.q@node1 UNDEFINED\n";
const TWO_HOSTS = "node1 2 a.q@node1 UNDEFINED\nnode10 3 a.q@node10 UNDEFINED\n";

test.each([
  [1, "YES", ONE_HOST, 10],
  [0.1, "YES", ONE_HOST, 1],
  [2, "JOB", ONE_HOST, 2],
  [2, "HOST", ONE_HOST, 2],
  [2, "JOB", TWO_HOSTS, 2],
  [0, "YES", TWO_HOSTS, 0],
])("%d counted as %s on %j is %d", (each, counted, hostfile, gpus) => {
  expect(gpusOnHost(each, counted, hostfile)).toBe(gpus);
});

test.each([
  [1, "YES", TWO_HOSTS, "GPUs on 2 hosts"],
  [1, "HOST", TWO_HOSTS, "GPUs on 2 hosts"],
  [0.5, "JOB", ONE_HOST, "only whole ones"],
])("%d counted as %s on %j is refused", (each, counted, hostfile, message) => {
  expect(() => gpusOnHost(each, counted, hostfile)).toThrow(message);
});
