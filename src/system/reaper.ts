// Only a process's parent learns its peak memory and exact CPU time, and Node throws both away. So a few lines
// of Perl, which nearly every Linux has, stand between allot and the command, and write its end to the meter's log.

import type { Env } from "../units/env.js";
import type { ProcStat } from "../units/proc-stat.js";
import { statOf } from "./process-id.js";
import { readProcessTable } from "./process-table.js";
import { onPath, SYSTEM_PATH } from "./programs.js";
import { signalPid } from "./signals.js";

/** What a reaper is called in `ps`: one for an item's whole command, and one for each task that allot starts. */
export const REAPER_NAMES = { item: "allot-item", task: "allot-task" } as const;
export type ReaperKind = keyof typeof REAPER_NAMES;

/** The numbers of getrusage and gettimeofday. */
const SYSTEM_CALLS: Partial<Record<string, [number, number]>> = {
  x64: [98, 96],
  arm64: [165, 169],
  riscv64: [165, 169],
  ppc64: [77, 78],
};

/** Perl's own variables are for the command. They travel under this prefix, so that they do not change the reaper. */
const HIDDEN = "ALLOT_HIDDEN_";

// It ignores signals and passes none on: a group's signal reaches the command by itself, and must not come twice.
const REAPER = String.raw`
($0, $log, $fields, $getrusage, $gettimeofday, $keeps_errors, $limit, $grace) = splice @ARGV, 0, 8;
delete $ENV{PERL_SKIP_LOCALE_INIT};
/^${HIDDEN}(.*)/s and $ENV{$1} = delete $ENV{$_} for keys %ENV;
sub now { syscall $gettimeofday + 0, my $time = "\0" x 16, 0; my ($s, $us) = unpack "q2", $time; $s * 1000 + int $us / 1000 }
sub note { my $line = "\n{$fields,$_[0]}\n"; open my $file, ">>", $log or return; syswrite($file, $line) == length $line and close $file }
sub is_orphan { getppid != $parent }
sub ended {
  syscall $getrusage + 0, -1, my $usage = "\0" x 144;
  my ($user, $user_us, $system, $system_us, $peak) = unpack "q5", $usage;
  my $signal = $_[0] & 127;
  $status = $signal ? 128 + $signal : $_[0] >> 8;
  my $entry = sprintf '"startedAt":%d,"endedAt":%d,"status":%d,"signal":%d,"timedOut":%d,"cpuSeconds":%.3f,"peakBytes":%d,"errors":"%s"',
    $started, now, $status, $signal, $timed_out, $user + $system + ($user_us + $system_us) / 1e6, $peak * 1024, $status ? unpack "H*", $errors : "";
  # With the dispatcher gone, nothing else knows of this end, so it waits out a full disk.
  sleep 5 until note $entry or !$grace or !is_orphan or $! != 28 && $! != 122;
  $signal;
}

($parent, $started) = (getppid, now);
$keeps_errors &&= pipe $from, $to;
sleep 1 until defined($pid = fork);
if (!$pid) {
  open STDERR, ">&", $to if $keeps_errors;
  exec { $ARGV[0] } @ARGV;
  my $errno = $! + 0;
  print STDERR "allot: $ARGV[0]: ", $errno == 2 ? "command not found" : $!, "\n";
  note qq("errno":$errno);
  exit($errno == 2 ? 127 : 126);
}
$SIG{$_} = "IGNORE" for grep !/^(CH?LD|CONT|TSTP|SEGV|BUS|ILL|FPE|KILL|STOP)$/, keys %SIG;
$SIG{CHLD} = sub {};
$SIG{ALRM} = sub {
  if (!$limit || now() < $started + $limit * 1000) {}
  elsif (!is_orphan) { alarm 1 }
  elsif (!$timed_out++) { kill TERM => 0; alarm $grace }
  else { ended 9; kill KILL => 0 }
};
alarm $limit + 1 if $limit;

close $to if $keeps_errors;
COPY: while ($keeps_errors) {
  $wait = $? if !defined $wait && waitpid($pid, 1) == $pid;
  vec(my $ready = "", fileno $from, 1) = 1;
  if (select($ready, undef, undef, defined $wait ? 0 : 1) < 1 || defined $wait && $late++ > 16) {
    next if !defined $wait;
    # What the task left in the background still needs a reader.
    if ((fork // 1) == 0) { open STDIN, "<&", $from; open STDOUT, ">&", STDERR; exec "/bin/cat"; exit }
    last;
  }
  sysread $from, my $chunk, 65536 or last;
  $errors = substr $errors . $chunk, -4096;
  while (length $chunk) {
    my $written = syswrite STDERR, $chunk;
    last COPY if !defined $written && $! != 4 && $! != 11;
    substr($chunk, 0, $written) = "";
  }
}
close $from if $keeps_errors;
$wait //= waitpid($pid, 0) && $?;
# It dies as the command did, unless that would leave a core dump of its own.
$signal = ended $wait;
for (qw(1:HUP 2:INT 9:KILL 10:USR1 12:USR2 13:PIPE 14:ALRM 15:TERM)) { /^$signal:(.*)/ and $SIG{$1} = "DEFAULT", kill $1, $$ }
exit $status;`;

export interface ReaperOptions {
  kind: ReaperKind;
  log: string;
  rank?: number;
  /** Its CPU time is part of an outer reaper's. */
  nested?: boolean;
  /** Keep the end of its stderr, which is mixed with other tasks' from here on. */
  keepsErrors?: boolean;
  /** For a command that leads its own group: what to do in its parent's place, if that dies. */
  takesOver?: { limitSeconds: number | null; graceSeconds: number };
}

let perl: string | null | undefined;

export function hasReaper(): boolean {
  if (perl === undefined)
    perl =
      (process.platform === "linux" && SYSTEM_CALLS[process.arch] && onPath("perl", { PATH: SYSTEM_PATH })) ||
      null;
  return perl !== null;
}

/** The same start, under a reaper where this machine can have one. */
export function underReaper(
  command: readonly string[],
  env: Env,
  options: ReaperOptions,
): { command: readonly string[]; env: Env } {
  if (!hasReaper()) return { command, env };
  const { kind, log, rank, nested, keepsErrors, takesOver } = options;
  const fields = JSON.stringify({ kind, rank, nested }).slice(1, -1);
  const numbers = [
    ...(SYSTEM_CALLS[process.arch] ?? []),
    Number(keepsErrors ?? 0),
    Math.ceil(takesOver?.limitSeconds ?? 0),
    takesOver?.graceSeconds ?? 0,
  ];
  const hidden = Object.entries(env).map(([name, value]) => [
    name.startsWith("PERL") ? HIDDEN + name : name,
    value,
  ]);
  return {
    command: [
      `${perl}`,
      "-e",
      REAPER,
      "--",
      REAPER_NAMES[kind],
      log,
      fields,
      ...numbers.map(String),
      ...command,
    ],
    env: { ...Object.fromEntries(hidden), PERL_SKIP_LOCALE_INIT: "1" },
  };
}

export function reaperKind(stat: ProcStat | undefined): ReaperKind | undefined {
  return (["item", "task"] as const).find((kind) => REAPER_NAMES[kind] === stat?.name);
}

/** To one process: this one, or the command that it stands for if it is a reaper. */
export function signalCommand(pid: number, signal: NodeJS.Signals): void {
  const child = reaperKind(statOf(pid)) && [...readProcessTable()].find(([, { parent }]) => parent === pid);
  if (child) signalCommand(child[0], signal);
  else signalPid(pid, signal);
}

/** The nearest reaper above a process, and whether that is its parent. */
export function reaperAbove(pid: number): { kind: ReaperKind; isParent: boolean } | undefined {
  let stat = statOf(pid);
  for (let isParent = true; stat && stat.parent > 1; isParent = false) {
    stat = statOf(stat.parent);
    const kind = reaperKind(stat);
    if (kind) return { kind, isParent };
  }
  return undefined;
}
