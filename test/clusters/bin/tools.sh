#!/usr/bin/env bash
# The real programs that the cluster tests and the benchmark run: NumPy, PyTorch,
# Lightning, JAX, XGBoost and Julia from conda-forge; MPI, R and three more shells from Debian.
#
#   tools.sh up    install what is missing (needs root and micromamba)
#   tools.sh env   print the exports that put them on PATH
#   tools.sh python  install only the checkers and peers of the Python package, and print their prefix
#
# Settings:
#   ALLOT_TEST_TOOLS  where the conda-forge programs go (default /var/tmp/allot-tools)
set -euo pipefail
umask 022

dir=${ALLOT_TEST_TOOLS:-/var/tmp/allot-tools}

source "$(dirname "$0")/common.sh"

# conda NAME PACKAGE...
conda() {
  local prefix=$dir/$1
  shift
  [[ $(cat "$prefix/.installed" 2>/dev/null) != "$*" ]] || return 0
  command -v micromamba >/dev/null || die "micromamba is needed to install $*"
  say "installing $*"
  micromamba create -y -p "$prefix" -c conda-forge "$@" >"$prefix.log" 2>&1 ||
    die "installation failed, see $prefix.log"
  echo "$*" >"$prefix/.installed"
}

# The oldest Python that the package supports.
python_tools() {
  conda python3.10 python=3.10 pip ruff=0.16 mypy=1.20 pytest cloudpickle dask-core joblib submitit
}

case ${1:-} in
  python)
    mkdir -p "$dir"
    python_tools
    echo "$dir/python3.10"
    ;;
  up)
    mkdir -p "$dir"
    install_debian "$dir/apt.log" gcc libc6-dev iproute2 openmpi-bin libopenmpi-dev mpich libmpich-dev r-cran-parallelly parallel fish tcsh zsh
    # Python reads PYTHON_CPU_COUNT from 3.13.
    conda python3.13 python=3.13 numpy threadpoolctl joblib pytorch-cpu lightning py-xgboost-cpu
    # Beside PyTorch it would hold that back by several releases.
    conda jax python=3.13 jax "jaxlib=*=cpu*"
    conda julia julia
    # Once here, or each test's empty home would compile it again.
    JULIA_DEPOT_PATH=$dir/julia-depot: "$dir/julia/bin/julia" -e 'using Distributed, LinearAlgebra' >>"$dir/julia.log" 2>&1 ||
      die "Julia does not run, see $dir/julia.log"
    ;;
  env)
    printf 'export PATH=%q:%q:"$PATH"\n' "$dir/python3.13/bin" "$dir/julia/bin"
    printf 'export JAX_PYTHON=%q\n' "$dir/jax/bin/python"
    printf 'export JULIA_DEPOT_PATH=%q:\n' "$dir/julia-depot"
    ;;
  down) ;;
  *) echo "usage: $0 up|env|python|down" >&2; exit 2 ;;
esac
