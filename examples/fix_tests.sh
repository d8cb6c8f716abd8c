#!/bin/sh
# A CI job: have an agent fix the failing tests, within a budget. It exits with 0 only if they pass.
#
# Run it in the repository, with a provider's key in the environment. Arguments go on to `tenuto run`.
# It leaves the result and the patch in $REPORTS, for the job to keep as artifacts.
set -u
tests=${TESTS:-python -m pytest -x -q}
reports=${REPORTS:-$(mktemp -d)}
mkdir -p "$reports"

if failures=$(sh -c "$tests" 2>&1); then
    echo "The tests already pass."
    exit 0
fi

printf '%s\n' "$failures" | tail -n 200 | tenuto run \
    "These tests fail. Fix the code, and leave the tests as they are." \
    --permissions edit --deny 'edit_file(tests)' --check "$tests" \
    --max-iterations 30 --max-cost 2 --max-total-tokens 2000000 --max-duration 15m --timeout 20m \
    --json "$@" >"$reports/result.json"
status=$?

git add --intent-to-add . && git diff >"$reports/fix.patch"
echo "Exit status $status. The result and the patch are in $reports."
exit "$status"
