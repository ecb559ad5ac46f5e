#!/usr/bin/env bash
# install.sh UV PYTHON: builds a wheel, installs it outside the checkout, and runs a fit from it.
set -euo pipefail
uv=$1 python=$2 scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$uv" build --quiet --wheel --python "$python" --out-dir "$scratch" "$(dirname "$0")/.."
cd "$scratch"
unset PYTHONPATH
"$uv" venv --quiet --python "$python" env
"$uv" pip install --quiet --python env/bin/python ./*.whl
env/bin/irt-stan simulate --family rasch --persons 200 --out run
env/bin/irt-stan fit run/responses.csv --family rasch --method mml --out fit
grep -q '"converged": true' fit/out/summary.json
test -s fit/out/report.html
