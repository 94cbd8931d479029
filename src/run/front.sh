# The shell front. Node cannot replace itself with another program. As it starts it also drops
# inherited descriptors, forgets ignored signals and raises the open-file limit. So for `run` with
# one task, Node only prints a line of shell, an `exec`, and this process becomes the command.
# Otherwise that line is empty, and this process becomes allot, which supervises.
# The build fills in how allot itself is started, and puts this at the top of allot.cjs and beside
# the executable.
#
# Shells drop or alter some variables (dash loses exported bash functions), so the commands that
# pass the environment on get the kernel's copy of it, and the ignored signals, on descriptor 9.
case $1 in
run | submit | shell | api) ;;
*) exec RUNTIME "$@" ;;
esac
# Not /proc/$$, which is another process where /proc belongs to an outer pid namespace.
IFS= read -r allot_stat 2>&- </proc/self/stat || allot_stat=
allot_origin=$(exec 2>&-; echo "$allot_stat" && { command -p base64 <"/proc/${allot_stat%% *}/environ"; })

# A literal count of several tasks needs a supervisor anyway: save it a second start.
allot_last=
[ "$1" = run ] && for allot_word; do
  case $allot_last=$allot_word in
  *=--) break ;;
  --tasks=[2-9] | --tasks=[1-9][0-9]*) allot_last=several; break ;;
  esac
  allot_last=$allot_word
done

if [ "$1" = run ] && [ "$allot_last" != several ]; then
  allot_script=$(ALLOT_FRONT=exec exec RUNTIME "$@" 9<<END
$allot_origin
END
  ) || exit
  eval "$allot_script"
fi
ALLOT_FRONT=stay exec RUNTIME "$@" 9<<END
$allot_origin
END
