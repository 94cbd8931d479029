/** Perl's own variables are for the command. They travel under this prefix, so that they do not change the reaper. */
export const HIDDEN_PREFIX = "ALLOT_HIDDEN_";

/** What `ps` calls the idle child by which a reaper knows whether a signal was for it alone. */
export const WITNESS_NAME = "allot-witness";

/** What a reaper is called in `ps`: one for an item's whole command, and one for each task that allot starts. */
export const REAPER_NAMES = { item: "allot-item", task: "allot-task" } as const;

// The scripts use no module, since a minimal Perl has none. So errors are numbers: 2 ENOENT, 4 EINTR, 10 ECHILD,
// 11 EAGAIN, 28 ENOSPC, 122 EDQUOT.

/** The end of both scripts. Each declares the variables that these use, and its own `note`. */
const SHARED_STEPS = String.raw`
sub fail_start {
  my $errno = $! + 0;
  syswrite STDERR, "allot: $_[0]: " . ($errno == 2 ? "command not found" : $!) . "\n";
  note(qq("errno":$errno));
  exit($errno == 2 ? 127 : 126);
}

# The parent keeps the time limit for as long as it lives.
sub keep_limit {
  return if !$limit || now() < $started + $limit * 1000;
  if (getppid == $parent) { alarm 1 }
  elsif (!$timed_out) { $timed_out = 1; signal_session("TERM"); alarm $grace }
  else { signal_session("KILL"); alarm 1 }
}

sub signal_session {
  opendir my $proc, "/proc";
  for my $other (grep /^\d+$/ && $_ != $$, readdir $proc) {
    open my $stat, "<", "/proc/$other/stat" or next;
    my ($session) = join("", <$stat>) =~ /.*\) \S+ \d+ \d+ (\d+)/s;
    kill $_[0], $other if $session == $$;
  }
}

sub note_end {
  my ($word, $seconds, $peak) = @_;
  my $signal = $word & 127;
  my $status = $signal ? 128 + $signal : $word >> 8;
  my $entry = sprintf '"pid":%d,"startedAt":%d,"endedAt":%d,"status":%d,"signal":%d,"timedOut":%d,"cpuSeconds":%.3f,"peakBytes":%d,"errors":"%s"',
    $$, $started, now(), $status, $signal, $timed_out, $seconds, $peak, $status ? unpack("H*", $errors) : "";
  # With the dispatcher gone, nothing else knows of this end, so it waits out a full disk.
  sleep 5 while !note($entry) && $grace && getppid != $parent && ($! == 28 || $! == 122);
  return ($status, $signal);
}

# The CPU seconds and the peak bytes of the child that was last reaped.
sub used {
  my ($user, $user_us, $system, $system_us, $peak) = unpack "q5", $usage;
  return ($user + $system + ($user_us + $system_us) / 1e6, $peak * 1024);
}

# It dies as the command did, but with no core dump of its own (PR_SET_DUMPABLE).
sub end_as {
  my ($status, $signal) = @_;
  if ($signal) {
    syscall $prctl + 0, 4, 0, 0, 0, 0;
    $SIG{$_} = "DEFAULT" for keys %SIG;
    kill $signal, $$;
  }
  exit $status;
}

sub open_log {
  my $mask = umask 077;
  my $opened = open my $file, ">>", $log;
  umask $mask;
  return $opened && $file;
}

sub now {
  my $time = "\0" x 16;
  syscall $gettimeofday + 0, $time, 0;
  my ($seconds, $microseconds) = unpack "q2", $time;
  return $seconds * 1000 + int($microseconds / 1000);
}`;

/** Runs one command, which is the rest of its arguments. */
export const REAPER_SCRIPT = String.raw`
my ($name, $log, $fields, $wait4, $gettimeofday, $prctl, $keeps_errors, $relays, $limit, $grace) = splice @ARGV, 0, 10;
my ($parent, $started, $usage, $errors) = (getppid, now(), "\0" x 144, "");
my ($pid, $wait, $timed_out, $from, $to, $questions, $answers, %relayed);
my $leads_group = getpgrp == $$ && !$relays;

# Before the new name, which overwrites the variables by which it can be found until then.
note(qq("reaper":$$)) if $grace;
$0 = $name;
delete $ENV{PERL_SKIP_LOCALE_INIT};
for (keys %ENV) { $ENV{$1} = delete $ENV{$_} if /^${HIDDEN_PREFIX}(.*)/s }
$keeps_errors &&= pipe $from, $to;
sleep 1 until defined($pid = fork);
become_command() if $pid == 0;

# allot signals the command itself, and so does whatever signals every process.
$SIG{$_} = "IGNORE" for grep !/^(CH?LD|CONT|TSTP|SEGV|BUS|ILL|FPE|KILL|STOP)$/, keys %SIG;
$SIG{CHLD} = sub {};
relay_signals() if $relays;
if ($limit) { $SIG{ALRM} = \&keep_limit; alarm $limit + 1 }
copy_errors() if $keeps_errors;
reap(0) until defined $wait;
my ($status, $signal) = note_end($wait, used());

end_as($status, $signal);

sub become_command {
  setpgrp 0, 0 if $leads_group;
  note(qq("command":$$)) if $grace;
  open STDERR, ">&", $to if $keeps_errors;
  exec { $ARGV[0] } @ARGV;
  fail_start($ARGV[0]);
}

# A scheduler signals either the process that it started or every process, and nothing says which.
# So an idle child is asked whether it had the signal too. If it had, the command has.
sub relay_signals {
  my @names = grep !/^(CH?LD|PIPE|TTIN|TTOU|SEGV|BUS|ILL|FPE|KILL|STOP)$/, keys %SIG;
  my %had;
  $SIG{$_} = sub { $had{$_[0]} = 1 } for @names;
  pipe my $asked, $questions;
  pipe $answers, my $answer;
  if ((fork // 1) == 0) {
    $0 = "${WITNESS_NAME}";
    close $_ for $questions, $from, $to, STDIN, STDOUT, STDERR;
    while (my $name = <$asked>) { chomp $name; syswrite $answer, delete $had{$name} ? 1 : 0 }
    exit;
  }
  $SIG{$_} = \&relay for @names;
}

sub relay {
  my ($name) = @_;
  my $had;
  local $!;
  # The time that a signal for every process may take to reach the last.
  select undef, undef, undef, 0.1;
  syswrite $questions, "$name\n";
  1 until defined sysread $answers, $had, 1;
  return if $had || defined $wait;
  # A scheduler may send one signal twice, and a second TERM cuts saving short.
  return if $name ne "CONT" && now() < $relayed{$name} + 1000;
  $relayed{$name} = now();
  kill $name, $pid;
}

sub copy_errors {
  close $to;
  my $late_reads = 0;
  until (defined $wait && $late_reads++ > 16) {
    reap(1) if !defined $wait;
    vec(my $ready = "", fileno $from, 1) = 1;
    if (select($ready, undef, undef, defined $wait ? 0 : 1) < 1) {
      last if defined $wait;
      next;
    }
    my $chunk;
    return close $from unless sysread($from, $chunk, 65536) && write_errors($chunk);
  }
  # What the command left in the background still needs a reader.
  return if fork // 1;
  open STDIN, "<&", $from;
  open STDOUT, ">&", STDERR;
  exec "/bin/cat";
  exit;
}

sub write_errors {
  my ($chunk) = @_;
  $errors = substr $errors . $chunk, -4096;
  while (length $chunk) {
    my $written = syswrite STDERR, $chunk;
    return 0 if !defined $written && $! != 4 && $! != 11;
    select undef, undef, undef, 0.01 if !$written;
    substr($chunk, 0, $written) = "";
  }
  return 1;
}

sub reap {
  my ($no_hang, $word) = ($_[0], "\0" x 4);
  $wait = unpack "i", $word if syscall($wait4 + 0, $pid, $word, $no_hang, $usage) == $pid;
}

sub note {
  my $file = open_log() or return 0;
  print $file "\n{$fields,$_[0]}\n";
  return close $file;
}
${SHARED_STEPS}`;

/**
 * Runs one item after another, as `reusable-reaper.ts` orders them on its input, and answers with each one's status.
 * It ends with its input, after a long wait for it, or with an item that leaves a process behind.
 */
export const REUSABLE_SCRIPT = String.raw`
my ($wait4, $gettimeofday, $prctl, $sigprocmask, $idle_seconds) = @ARGV;
my ($parent, $usage, $errors) = (getppid, "\0" x 144, "");
my ($log, $log_file, $limit, $grace, $started, $timed_out, $word);
$0 = "${REAPER_NAMES.item}";
%ENV = ();
open my $orders, "<&", STDIN;
open my $answers, ">&", STDOUT;
open STDIN, "<", "/dev/null";

# As the parent of every orphan (PR_SET_CHILD_SUBREAPER), it knows that nothing is left when it has no child.
my $adopts = syscall($prctl + 0, 36, 1, 0, 0, 0) == 0;
# Signals are blocked and not ignored, which the command can undo in one call. ALRM is for the time limit.
my ($none, $all_but_alarm) = (pack("Q", 0), pack("Q", ~(1 << 13)));
syscall $sigprocmask + 0, 2, $all_but_alarm, 0, 8;
$SIG{ALRM} = \&keep_limit;

while (defined(my $order = next_order())) {
  ($log, $limit, $grace, my ($cwd, $output, $error_output, $changes, @words)) = split /\0/, $order, -1;
  for (splice @words, 0, $changes) {
    my ($name, $value) = split /=/, $_, 2;
    if (defined $value) { $ENV{$name} = $value } else { delete $ENV{$name} }
  }
  ($started, $timed_out) = (now(), 0);
  note(qq("reaper":$$));

  # All that can be is done before the fork, after which each page that is written must be copied.
  my $opened = open(STDOUT, ">>", $output)
    && ($error_output eq $output ? open(STDERR, ">&", STDOUT) : open(STDERR, ">>", $error_output));
  my $errno = $opened && chdir($cwd) ? 0 : $! + 0;
  open STDERR, ">", "/dev/null" if !$opened;
  my $pid;
  sleep 1 until defined($pid = fork);
  if ($pid == 0) {
    setpgrp 0, 0;
    note(qq("command":$$));
    syscall $sigprocmask + 0, 2, $none, 0, 8;
    if ($errno) { $! = $errno } else { exec { $words[0] } @words }
    fail_start($words[0]);
  }

  alarm $limit + 1 if $limit;
  my ($seconds, $peak, $wait, $left) = (0, 0);
  until (defined $left) {
    $word = "\0" x 4;
    my $ended = syscall $wait4 + 0, -1, $word, defined $wait ? 1 : 0, $usage;
    if ($ended > 0) {
      my ($own_seconds, $own_peak) = used();
      $seconds += $own_seconds;
      $peak = $own_peak if $own_peak > $peak;
      $wait = unpack "i", $word if $ended == $pid;
    } elsif (defined $wait) { $left = $ended == 0 || $! != 10 || !$adopts }
  }
  alarm 0 if $limit;
  my ($status) = note_end($wait, $seconds, $peak);
  exit $status if $left;
  undef $log_file;
  syswrite $answers, "$status\n";
}
# An order that comes too late must not pass for a success.
exit 125;

sub next_order {
  vec(my $ready = "", fileno $orders, 1) = 1;
  return if select($ready, undef, undef, $idle_seconds) == 0;
  my ($length, $order) = scalar <$orders>;
  return $length && read($orders, $order, $length) == $length ? $order : undef;
}

sub note {
  my $line = qq(\n{"kind":"item",$_[0]}\n);
  $log_file ||= open_log() or return 0;
  return syswrite($log_file, $line) == length $line;
}
${SHARED_STEPS}`;
