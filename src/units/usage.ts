/** What a job has used. What is not known is left out. */
export interface Usage {
  /** On all of its nodes. */
  cpuSeconds?: number;
  /** The peak on its fullest node. */
  memoryBytes?: number;
  /** Some of the work may have gone unseen, so the two above are the least that it used.  */
  lowerBound?: boolean;
  /** How many threads wanted a CPU at once, on average, on the node where most did. */
  busyThreads?: number;
  gpus?: GpuUsage[];
}

/** What one card did while a job held it. `null` where the driver does not tell. */
export interface GpuUsage {
  uuid: string | null;
  /** The peak. */
  memoryBytes: number | null;
  /** The mean, from 0 to 1. */
  utilization: number | null;
}
