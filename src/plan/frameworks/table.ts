import type { FrameworkName } from "../types.js";
import { flux } from "./flux.js";
import type { Framework } from "./framework.js";
import { jax } from "./jax.js";
import { julia } from "./julia.js";
import { mpi } from "./mpi.js";
import { torch } from "./torch.js";
import { torchtune } from "./torchtune.js";
import { xgboost } from "./xgboost.js";

export const FRAMEWORK_TABLE: Record<FrameworkName, Framework> = {
  torch,
  mpi,
  xgboost,
  jax,
  flux,
  torchtune,
  julia,
};
