"""Builds dist-wheel/allot_hpc-*.whl from python/allot/ and dist-exe/. It needs no package, only readelf.

The executable's two files are the wheel's scripts, so an installer puts them on PATH as they are.
"""

import base64
import hashlib
import json
import platform
import re
import shutil
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYPI_MOST_BYTES = 100_000_000
# What the manylinux tags let a wheel take for granted, as far as the executable needs it.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux.*")
OLDEST_GLIBC = 17


def platform_tag(executable: Path) -> str:
    """By the newest glibc that the executable asks for, which is older than this machine's."""
    text = subprocess.check_output(["readelf", "--dynamic", "--version-info", executable], text=True)
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", text)
    foreign = [name for name in libraries if not SYSTEM_LIBRARY.fullmatch(name)]
    if foreign:
        sys.exit(f"{executable} needs {', '.join(foreign)}, so no manylinux tag fits it")
    glibc = max(OLDEST_GLIBC, *map(int, re.findall(r"GLIBC_2\.(\d+)", text)))
    return f"manylinux_2_{glibc}_{platform.machine()}"


def metadata(package: dict[str, str]) -> str:
    # cloudpickle is an extra, so that the command installs on a cluster that reaches no index.
    return f"""Metadata-Version: 2.1
Name: allot-hpc
Version: {package["version"]}
Summary: {package["description"]}
License: {package["license"]}
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.10
Provides-Extra: executor
Requires-Dist: cloudpickle>=2.0; extra == "executor"
"""


def write_wheel(path: Path, files: dict[str, bytes], record: str) -> None:
    lines = [f"{name},sha256={digest(data)},{len(data)}\n" for name, data in files.items()]
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in {**files, record: "".join([*lines, f"{record},,\n"]).encode()}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if "/scripts/" in name else 0o644)) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)


def digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def main() -> None:
    package = json.loads((ROOT / "package.json").read_bytes())
    name = f"allot_hpc-{package['version']}"
    tag = f"py3-none-{platform_tag(ROOT / 'dist-exe/allot-bin')}"
    sources = sorted([*ROOT.glob("python/allot/*.py"), ROOT / "python/allot/py.typed"])
    files = {
        **{f"allot/{source.name}": source.read_bytes() for source in sources},
        f"{name}.data/scripts/allot": (ROOT / "dist-exe/allot").read_bytes(),
        f"{name}.data/scripts/allot-bin": (ROOT / "dist-exe/allot-bin").read_bytes(),
        f"{name}.dist-info/LICENSE": (ROOT / "LICENSE").read_bytes(),
        f"{name}.dist-info/METADATA": metadata(package).encode(),
        f"{name}.dist-info/WHEEL": (
            f"Wheel-Version: 1.0\nGenerator: allot\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
        ),
    }
    shutil.rmtree(ROOT / "dist-wheel", ignore_errors=True)
    (ROOT / "dist-wheel").mkdir()
    path = ROOT / f"dist-wheel/{name}-{tag}.whl"
    write_wheel(path, files, f"{name}.dist-info/RECORD")
    size = path.stat().st_size
    if size > PYPI_MOST_BYTES:
        sys.exit(f"{path} has {size} bytes, which is more than PyPI takes")
    print(f"{path.relative_to(ROOT)}: {size / 1e6:.1f} MB", file=sys.stderr)


if __name__ == "__main__":
    main()
