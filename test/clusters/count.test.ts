import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { countGpus } from "../../src/schedulers/kubernetes/count/count.js";
import { parseQuantity } from "../../src/schedulers/kubernetes/quantity.js";
import { exec, until } from "../support/allot.js";
import { clusterEnv } from "./support.js";

const env = clusterEnv("kubernetes");
const kubectl = (line, items?) =>
  exec("kubectl", line.split(" "), {
    env,
    input: items && JSON.stringify({ apiVersion: "v1", kind: "List", items }),
  });
const pod = (name, spec) => ({ apiVersion: "v1", kind: "Pod", metadata: { name }, spec });

test("quantities are taken, refused and valued as by the API server", async () => {
  const suffixes = [
    "",
    ..."n u m k M G T P E Ki Mi Gi Ti Pi Ei e3 E-2 e+1 e-12 e K ki GB i e1.5 mm".split(" "),
  ];
  const text = fc
    .tuple(
      fc.constantFrom("", "", "", "+", " "),
      fc.stringMatching(/^\d{0,5}(\.\d{0,11})?$/),
      fc.constantFrom(...suffixes),
    )
    .map((parts) => parts.join(""));
  const texts = [
    ...new Set([...fc.sample(text, 120), "", ".", "+", "Ti", "Pi", "e3", "e-12", "1.2.3", "8Ei", "1 k"]),
  ];
  const ours = texts.map((typed) => {
    try {
      return `${parseQuantity(typed)}m`;
    } catch {
      return undefined;
    }
  });
  // The server takes no request above its limit, so a pod with both orders is valid only if the two are equal.
  const pods = texts.map((typed, index) => {
    const pair = [typed, ours[index] ?? typed];
    const containers = [pair, pair.toReversed()].map(([low, high], at) => ({
      name: `c${at}`,
      image: "none",
      resources: { requests: { cpu: low }, limits: { cpu: high } },
    }));
    return pod(`q${index}`, { containers });
  });
  const { stdout } = await kubectl("create --dry-run=server --validate=false -o name -f -", pods);
  const taken = texts.filter((_, index) => stdout.includes(`pod/q${index}\n`));
  expect(taken).toEqual(texts.filter((_, index) => ours[index]));
  expect(taken.length).toBeGreaterThan(60);
});

test("a pod's GPUs are what a quota charges it", async () => {
  const namespace = `count-${process.pid}`;
  onTestFinished(
    () => void execFileSync("kubectl", ["delete", "namespace", namespace, "--wait=false"], { env }),
  );
  await kubectl(`create namespace ${namespace}`);
  await kubectl(`-n ${namespace} create quota none --hard=requests.nvidia.com/gpu=0`);
  await until(async () => /"used"/.test((await kubectl(`-n ${namespace} get quota none -o json`)).stdout));
  await until(async () => (await kubectl(`-n ${namespace} get serviceaccount default`)).status === 0);

  const boxes = (least) =>
    fc.array(fc.tuple(fc.integer({ min: least, max: 8 }), fc.boolean()), { minLength: least, maxLength: 4 });
  const pods = fc.sample(fc.tuple(boxes(0), boxes(1)), 40).map(([first, main], index) => {
    const box = (name, gpus) => ({
      name,
      image: "none",
      resources: { limits: { "nvidia.com/gpu": `${gpus}000m` } },
    });
    return pod(`p${index}`, {
      initContainers: first.map(([gpus, stays], at) => ({
        ...box(`i${at}`, gpus),
        restartPolicy: stays ? "Always" : undefined,
      })),
      containers: main.map(([gpus], at) => box(`c${at}`, gpus)),
    });
  });
  const { stderr } = await kubectl(`-n ${namespace} create --dry-run=server -f -`, pods);
  const charged = [...stderr.matchAll(/requested: requests.nvidia.com\/gpu=(\d+)/g)].map(([, gpus]) =>
    Number(gpus),
  );
  expect(pods.map((each) => countGpus(each).gpus)).toEqual(charged);
});
