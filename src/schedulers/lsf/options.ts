/** bsub's options in LSF 10.1. Most that allot does not write itself were not compared with a manual. */
export const BSUB_SWITCHES = "ar B H hl I Ip Is IS ISp ISs IX K N Ne r rn ti tty ul x XF";
export const BSUB_VALUED = `a alloc_flags app b C c clusters cn_cu cn_mem core_isolation csm cwd D data datachk datagrp
E e eligible_pend_time env eo Ep eptl ext extsched F f freq G g gpu hostfile i is J Jd jobaff jsdl jsm json k L ln_mem
ln_slots Lp M m mig n network nnodes notify o oo outdir P p pack ptl Q q R rcacct rnc S s sla smt sp stage step_cgroup
T t U u v W w wa We wt yaml`;

export function bsubArity(name: string): number | undefined {
  if (BSUB_SWITCHES.split(/\s+/).includes(name)) return 0;
  return BSUB_VALUED.split(/\s+/).includes(name) ? 1 : undefined;
}
