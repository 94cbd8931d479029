export { AllotError, type ErrorCode } from "./errors.js";
export type { Scheduler } from "./units/scheduler.js";
