#!/usr/bin/env bash
# Lints the Python, installs dist-wheel/ as a user would, and runs python/tests against that.
# Its arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

tools=$(test/clusters/bin/tools.sh python)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$tools/bin/ruff" check --no-cache .
"$tools/bin/ruff" format --no-cache --check python scripts
(cd python && "$tools/bin/mypy" --strict --cache-dir "$work/mypy" allot ../scripts/build-wheel.py)

venv="$work/my env"
"$tools/bin/python" -m venv --without-pip "$venv"
"$tools/bin/pip" --python "$venv/bin/python" install --quiet --no-index dist-wheel/allot_hpc-*.whl
scripts/fake-machine.mjs "$work/machine" 2 8 >/dev/null
cp -r python/tests "$work/tests"

# The usual programs, less Node.
mkdir "$work/bin"
find /usr/bin/ -mindepth 1 -maxdepth 1 ! -name 'node*' -exec ln -s -t "$work/bin" {} +

# Root can read every file, which would hide a wrong mode.
as_user=()
if [[ $EUID == 0 ]]; then
  chown -R nobody "$work"
  as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
user() { "${as_user[@]}" env -i -C "$work" HOME="$work" PATH="$venv/bin:$work/bin" "$@"; }

# While the environment holds nothing else.
user sh -ec '! command -v node; allot run --tasks 2 --oversubscribe -- python -c "import allot; print(allot.job().rank)"' |
  sort | diff - <(printf '0\n1\n')

echo "$tools/lib/python3.10/site-packages" >"$venv/lib/python3.10/site-packages/tools.pth"
user GPU_MACHINE="$work/machine" python -m pytest -q --basetemp "$work/tmp" -W error tests "$@"
