#!/usr/bin/env bash
# Fails if a measure of the generated datasets differs from .ci/measures/*.json.
# After an intended change, run it with --update and commit the baselines.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
guarded=$root/.ci/measures
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$python" "$guarded/generate.py" .
# A baseline names its reference by a relative path, so it works from beside the data.
cp "$guarded"/*.json .
status=0
for baseline in *.json; do
    "$python" -m offlens check "${baseline%%[-.]*}"-*.npz --baseline "$baseline" "$@" || status=$?
    if [[ $status == 0 && " $* " == *" --update "* ]]; then
        # With no stored cells each check fits them anew, which guards the fitting too.
        "$python" - "$baseline" "$guarded/$baseline" <<'PYTHON'
import sys
from pathlib import Path

from offlens._util.files import read_json, write_json

write_json(Path(sys.argv[2]), read_json(Path(sys.argv[1])) | {"resolutions": {}})
PYTHON
    fi
done
exit "$status"
