// Outside a federation each cluster counts its own ids, so an id means nothing without its cluster.

import { unsupported } from "../../errors.js";
import { openHost } from "../../host/host.js";
import type { Env } from "../../units/env.js";
import type { Site, Target } from "../kit/control.js";
import { configText } from "./config.js";

/** A federation puts the cluster's number above an id's 26 lowest bits. */
const FIRST_FEDERATED_ID = 2 ** 26;

/** sbatch's answer. A site's wrapper may have dropped `--parsable`. */
export function sbatchAnswer(stdout: string): { id?: string; cluster?: string } {
  const [, id, cluster] =
    /^(\d+)(?:;(\S+))?\s*$/m.exec(stdout) ??
    /^Submitted batch job (\d+)(?: on cluster (\S+))?\s*$/m.exec(stdout) ??
    [];
  return { id, cluster };
}

/** What follows `-M`: the cluster that took the job, or else those that it was offered to. */
export function clustersAt({ cluster, settings, env }: Site): string | undefined {
  const { clusters, ownCluster } = settings;
  if (cluster ?? clusters) return cluster ?? clusters;
  // Clusters often share homes, and so records: this may be another one's login node.
  return ownCluster && (configuredCluster(env) ?? ownCluster) !== ownCluster ? ownCluster : undefined;
}

/** The cluster that this machine's clients reach unasked, if its slurm.conf can be read. */
export function configuredCluster(env: Env): string | undefined {
  return /^\s*ClusterName\s*=\s*([^\s#]+)/im.exec(configText(openHost(env)) ?? "")?.[1]?.toLowerCase();
}

/** Whether a call would go to more than one cluster. */
export function reachesSeveral(site: Site): boolean {
  return /,|^(all|-1)$/i.test(clustersAt(site) ?? site.env.SLURM_CLUSTERS ?? "");
}

/** squeue's answer for each cluster. */
export function byCluster(text: string): { cluster: string; text: string }[] {
  const sections = text.split(/^CLUSTER: /m).slice(1);
  return sections.map((section) => ({ cluster: section.split("\n", 1)[0] ?? "", text: section }));
}

/** The cluster that a job must go to: that of the submission's first part, or of the jobs that it waits for. */
export function requiredCluster(earlier: readonly Target[], site: Site): string | undefined {
  const { clusters: offered, ownCluster } = site.settings;
  const bound = earlier.filter(({ id }) => Number(id) < FIRST_FEDERATED_ID);
  if (site.cluster !== undefined || bound.length === 0) return site.cluster;
  const places = [...new Set(bound.map(({ cluster }) => cluster ?? ownCluster))];
  const [place] = places;
  const isOffered =
    offered === undefined ||
    (place !== undefined && (/^all$/i.test(offered) || offered.split(",").includes(place)));
  // Naming a cluster needs the accounting database, so the one that is reached anyway goes unnamed.
  if (places.length === 1 && isOffered)
    return offered === undefined && place === ownCluster ? undefined : place;
  const names = places.map((name) => name ?? "this cluster").join(" and ");
  throw unsupported(
    `a job${offered ? ` for ${offered}` : ""} cannot wait for jobs on ${names}: Slurm would take their ids for its own cluster's`,
    "send them all to one cluster, or write allot wait ID && allot submit ...",
  );
}
