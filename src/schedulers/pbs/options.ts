/**
 * qsub's options in PBS Pro and Torque together, as getopt lists them: a colon follows one that takes a value.
 * -G, -K and -L were not compared with a manual.
 */
export const PBS_OPTIONS = "a:A:b:c:C:d:D:e:EfF:GhIj:J:k:K:l:L:m:M:nN:o:p:P:q:r:R:S:t:T:u:v:Vw:W:xXz";
