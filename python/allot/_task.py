"""Runs one call of an executor, inside its job.

It is run as a script, needs no more of allot, and keeps to a syntax that an old Python can read,
so that such a Python can say what is wrong. It starts once for every call, so it imports little.
The files in the executor's directory are:

    G.function     what the calls of one `submit` or `map` share
    G-N.waiting    a call's arguments. Removing it cancels the call.
    G-N.taken      the same, renamed by its job, so that a cancel and a start cannot both succeed
    G-N.rank-R     a pickled pair of a kind and its details; after the kind "value", the value
"""

import _pickle as pickle
import builtins
import marshal
import os
import sys
import time
import types

# Its lines are the directory, the submitter's version of Python, and its `sys.path`. A frozen job's
# paths are led into its copy in every variable but those named ALLOT_*.
SETTINGS = "PYTHON_ALLOT_EXECUTOR"

# The call raised an exception, and left it in its file. It has a status of its own, so that the
# submitter knows when a file is worth waiting for.
RAISED = 70
# As from a shell for what cannot be run, so `retries` does not try again.
CANNOT_RUN = 126

# How long a network file system may take to show a file that another machine wrote.
LATE_FILE_SECONDS = 30


def is_there(path: str) -> bool:
    if os.path.exists(path):
        return True
    # Opening its directory makes an NFS client forget that the name was missing.
    try:
        os.close(os.open(os.path.dirname(path), os.O_RDONLY))
    except FileNotFoundError:
        return False
    return os.path.exists(path)


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def take(stem: str) -> bool:
    deadline = time.monotonic() + LATE_FILE_SECONDS
    while time.monotonic() < deadline:
        try:
            os.rename(stem + ".waiting", stem + ".taken")
            return True
        except FileNotFoundError:
            # Another rank or an earlier attempt may have been first.
            if is_there(stem + ".taken"):
                return True
        time.sleep(0.2)
    return False


def helper_of(code: bytes) -> object:
    """One of cloudpickle's own functions, as `_pickling.py` sends it."""
    return types.FunctionType(
        marshal.loads(code), {"__builtins__": vars(builtins), "sys": sys, "types": types}
    )


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        return (
            helper_of if (module, name) == ("allot._task", "helper_of") else super().find_class(module, name)
        )


def leave(path: str, kind: str, details: object, value: object = None) -> None:
    with open(path + ".draft", "wb", opener=private) as file:
        pickle.dump((kind, details), file, 4)
        start = file.tell()
        # Until cloudpickle is loaded, no class has come by value.
        pickler = sys.modules.get("cloudpickle", pickle)
        try:
            pickler.dump(value, file, -1)
        except (pickle.PicklingError, AttributeError, TypeError):
            import cloudpickle

            file.seek(start)
            file.truncate()
            cloudpickle.dump(value, file)
    os.replace(path + ".draft", path)


def refuse(path: str, message: str, hint: str) -> int:
    print(f"allot: {message}\n  {hint}", file=sys.stderr)
    leave(path, "refusal", (message, hint))
    return CANNOT_RUN


def leave_exception(path: str, error: BaseException) -> int:
    import traceback

    import cloudpickle

    frames = error.__traceback__ and error.__traceback__.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    print(text, end="", file=sys.stderr)
    # Many classes cannot be unpickled, since their constructors take other arguments than `args`.
    forms = []
    for form in (error, (type(error), error.args, vars(error))):
        try:
            forms.append(cloudpickle.dumps(form))
        except Exception:
            continue
    leave(path, "exception", (forms, describe(error), text))
    return RAISED


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def main() -> int:
    directory, theirs, *module_path = os.environ.pop(SETTINGS).split("\n")
    name = sys.argv[-1]
    # The function may parse them.
    del sys.argv[1:]
    stem = os.path.join(directory, name)
    rank = os.environ.get("ALLOT_RANK", "0")
    path = f"{stem}.rank-{rank}"
    python = f"{sys.executable} on {os.uname().nodename}"
    if not take(stem):
        print(f"allot: {stem}.waiting was cancelled, or this node does not share it", file=sys.stderr)
        return CANNOT_RUN
    if os.path.exists(path):
        os.remove(path)

    # Pickled functions are bytecode, which crashes any other version.
    ours = sys.implementation.cache_tag
    if theirs != ours:
        hint = "use an environment that the nodes share"
        return refuse(path, f"{python} is {ours}, but the call was made by {theirs}", hint)
    sys.path[:] = module_path
    try:
        with open(stem.rpartition("-")[0] + ".function", "rb") as file:
            function = Unpickler(file).load()
        with open(stem + ".taken", "rb") as file:
            args, kwargs = Unpickler(file).load()
    except Exception as error:
        hint = "the nodes must see the same modules as the submitter, at the same paths"
        return refuse(path, f"{python} cannot load the call: {describe(error)}", hint)

    try:
        value = function(*args, **kwargs)
    except BaseException as error:
        return leave_exception(path, error)
    try:
        if rank == "0":
            leave(path, "value", None, value)
    except OSError as error:
        return refuse(path, f"the result cannot be written: {describe(error)}", "make room for it")
    except Exception as error:
        message = f"the result, of type {type(value).__name__}, cannot be pickled: {describe(error)}"
        return refuse(path, message, "return plain data, or write it to a file and return the path")
    return 0


if __name__ == "__main__":
    sys.exit(main())
