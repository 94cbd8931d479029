export { AllotError, type ErrorCode } from "./errors.js";
export { getJob } from "./job/job.js";
export type { Job, Limit } from "./job/types.js";
export type { Cloud } from "./node/cloud.js";
export type { Gpu, GpuSlice, GpuVendor } from "./node/gpu.js";
export { getNode, type NodeInfo } from "./node/node.js";
export type { Scheduler } from "./units/scheduler.js";
