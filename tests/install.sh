#!/usr/bin/env bash
# install.sh UV PYTHON WHEEL: installs a platform wheel outside the checkout, and fits by every
# method with no compiler, no CmdStan and an empty cache.
set -euo pipefail
uv=$1 python=$2 wheel=$3 scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
"$uv" venv --quiet --python "$python" env
"$uv" pip install --quiet --python env/bin/python "$wheel"

bare() { env -i HOME="$scratch" PATH= CMDSTAN=nowhere IRT_STAN_CACHE="$scratch/cache" env/bin/irt-stan "$@"; }
bare simulate --family rasch --persons 200 --out run
for how in "mml marginal" "vi marginal" "hmc marginal" "hmc joint"; do
    set -- $how
    bare fit run/responses.csv --family rasch --method "$1" --engine "$2" --out "$1-$2"
    test -s "$1-$2/out/report.html"
done
bare setup
for source in env/lib/*/site-packages/irt_stan/stan/*.stan; do
    env -i "$(dirname "$source")/programs/$(basename "$source" .stan)" info >/dev/null
done
grep -q "Apache License" env/lib/*/site-packages/irt_stan/stan/programs/NOTICES.txt
test ! -e cache/programs
