#!/usr/bin/env bash
# Installs vitbench as a wheel and from a git URL, and uses each in a folder that has its own
# `models` package. The given Python lends its dependencies. FULL=1 runs the whole main suite.
set -euo pipefail
python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$python" -m pip wheel --quiet --no-deps --wheel-dir dist "$repository"
mkdir -p "prøject/models"
echo 'raise ImportError("the project'"'"'s own models package was imported")' > "prøject/models/__init__.py"
dependencies=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

for source in dist/*.whl "git+file://$repository"; do
  rm -rf env "prøject/out"
  "$python" -m venv --without-pip env
  "$python" -m pip --python env/bin/python install --quiet --no-deps "$source"
  # A path in a .pth file lends its packages, and not the editable install of the checkout.
  echo "$dependencies" > "$(env/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/lent.pth"
  (
    cd "prøject"
    ../env/bin/python -c 'import vitbench, vitbench_models as m; assert "/env/" in vitbench.__file__ and "/env/" in m.__file__'
    ../env/bin/vitbench list > list.txt
    grep -q complexity list.txt
    if [ -n "${FULL:-}" ]; then
      ../env/bin/vitbench run complexity --out out
    else
      ../env/bin/vitbench run complexity --dry-run > cases.txt
      ../env/bin/vitbench bench deit_tiny swin_tiny --metric macs --out out > table.txt
    fi
    test -s out/report.html -a -s out/plots/top1_by_cost.png
  )
  echo "Installed and ran: ${source##*/}"
  [ -z "${FULL:-}" ] || FULL=
done
