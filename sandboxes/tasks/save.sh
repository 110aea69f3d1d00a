# Runs in a guest: PATCH_FILE TITLE. Commits all changes, writes the patch, and prints the commit if there are any.
set -euo pipefail

# The command may have been killed in the middle of git.
rm -f .git/index.lock
git add --all
git diff --cached --quiet ||
    git -c core.hooksPath=/dev/null -c commit.gpgSign=false commit --quiet --cleanup=whitespace --message="$2"

git -c core.quotePath=false diff --binary -M --no-color --no-ext-diff --no-textconv \
    --src-prefix=a/ --dst-prefix=b/ refs/sandglass/start HEAD -- > "$1"
[[ $(git rev-parse HEAD) == $(git rev-parse refs/sandglass/start) ]] || git rev-parse HEAD
