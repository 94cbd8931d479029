import { exec } from "../support/allot.js";

/** Runs a command where loopback is the only network, since launchers and torch listen on every interface. */
export function offline(command, options) {
  // XGBoost learns its own address by asking for a route to this one, and sends nothing.
  const network = "ip link set lo up && ip route add local 10.255.255.255 dev lo";
  return exec(
    "unshare",
    ["--net", "sh", "-c", `(PATH=/usr/sbin:/sbin:/usr/bin; ${network}) && exec "$@"`, "sh", ...command],
    options,
  );
}
