import { unlinkSync, writeFileSync } from "node:fs";
import type { Device } from "../../node/gpu.js";
import { GpuMeter } from "../../node/gpu-meter.js";
import { remotePrograms } from "../../schedulers/tables/launch.js";
import { tolerate } from "../../system/files.js";
import { logOfNode, meterValue, type NodeLog, readNodeLog } from "../../system/meter/log.js";
import { Sampler } from "../../system/meter/sampler.js";
import type { Env } from "../../units/env.js";

export interface MeteredNodes {
  /** This node's name, as an `allot run` here will find it. */
  here: string;
  others: readonly string[];
  /** This node's GPUs that the item holds. */
  devices: readonly Device[];
  /** What the driver's tool is run with. */
  env: Env;
}

/** Measures one item on all of its nodes: this one by sampling, and all by their logs. */
export class ItemMeter {
  readonly mark: string;
  private sampler: Sampler | undefined;
  private gpuMeter: GpuMeter | undefined;

  constructor(
    readonly log: string,
    private readonly nodes: MeteredNodes,
  ) {
    this.mark = meterValue(nodes.here, this.log);
  }

  /** A requeued job finds its earlier logs. Others' are made now, since NFS remembers that a name was missing. */
  clearLogs(): void {
    for (const path of this.paths()) tolerate(() => writeFileSync(path, "", { mode: 0o600 }));
  }

  start(root: number, rootIsReused = false): void {
    this.sampler = new Sampler({ root, rootIsReused, mark: this.mark, remote: remotePrograms() });
    this.gpuMeter = new GpuMeter(this.nodes.devices, this.nodes.env);
  }

  stop(): void {
    this.sampler?.stop();
    this.gpuMeter?.stop();
  }

  read(): NodeLog[] {
    const logs = this.paths().map(readNodeLog);
    if (this.sampler) logs[0]?.samples.push({ ...this.sampler.read(), gpus: this.gpuMeter?.read() });
    return logs;
  }

  /** The further nodes on which allot has started no task. */
  unsampledNodes(): string[] {
    return this.nodes.others.filter((node) => readNodeLog(logOfNode(this.log, node)).samples.length === 0);
  }

  /** Once its end is safe in a trace. */
  removeLogs(): void {
    for (const path of this.paths()) tolerate(() => unlinkSync(path));
  }

  private paths(): string[] {
    return [this.log, ...this.nodes.others.map((node) => logOfNode(this.log, node))];
  }
}
