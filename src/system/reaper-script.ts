/** Perl's own variables are for the command. They travel under this prefix, so that they do not change the reaper. */
export const HIDDEN_PREFIX = "ALLOT_HIDDEN_";

/** What `ps` calls the idle child by which a reaper knows whether a signal was for it alone. */
export const WITNESS_NAME = "allot-witness";

// It uses no module, since a minimal Perl has none. So errors are numbers: 2 ENOENT, 4 EINTR, 11 EAGAIN, 28 ENOSPC, 122 EDQUOT.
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
my ($status, $signal) = note_end($wait);

# It dies as the command did, but with no core dump of its own (PR_SET_DUMPABLE).
if ($signal) {
  syscall $prctl + 0, 4, 0, 0, 0, 0;
  $SIG{$_} = "DEFAULT" for keys %SIG;
  kill $signal, $$;
}
exit $status;

sub become_command {
  setpgrp 0, 0 if $leads_group;
  note(qq("command":$$)) if $grace;
  open STDERR, ">&", $to if $keeps_errors;
  exec { $ARGV[0] } @ARGV;
  my $errno = $! + 0;
  print STDERR "allot: $ARGV[0]: ", $errno == 2 ? "command not found" : $!, "\n";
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

sub note_end {
  my ($word) = @_;
  my $signal = $word & 127;
  my $status = $signal ? 128 + $signal : $word >> 8;
  my ($user, $user_us, $system, $system_us, $peak) = unpack "q5", $usage;
  my $entry = sprintf '"pid":%d,"startedAt":%d,"endedAt":%d,"status":%d,"signal":%d,"timedOut":%d,"cpuSeconds":%.3f,"peakBytes":%d,"errors":"%s"',
    $$, $started, now(), $status, $signal, $timed_out,
    $user + $system + ($user_us + $system_us) / 1e6, $peak * 1024, $status ? unpack("H*", $errors) : "";
  # With the dispatcher gone, nothing else knows of this end, so it waits out a full disk.
  sleep 5 while !note($entry) && $grace && getppid != $parent && ($! == 28 || $! == 122);
  return ($status, $signal);
}

sub note {
  my $line = "\n{$fields,$_[0]}\n";
  my $mask = umask 077;
  my $opened = open my $file, ">>", $log;
  umask $mask;
  return 0 unless $opened;
  print $file $line;
  return close $file;
}

sub now {
  my $time = "\0" x 16;
  syscall $gettimeofday + 0, $time, 0;
  my ($seconds, $microseconds) = unpack "q2", $time;
  return $seconds * 1000 + int($microseconds / 1000);
}`;
