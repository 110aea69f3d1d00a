# Runs in a guest: keep|replace PROXY_URL BASE NAME EMAIL, and then each submodule's address and its URL on the proxy.
# /workspace may hold a clone already, from a snapshot, a drive or an attempt that was cut short, and no commit in it is dropped.
set -euo pipefail
[[ $1 == replace ]] && force=(--force) || force=()
proxy=$2 base=$3 name=$4 email=$5 origin=$SANDGLASS_REPO_URL.git branch=$SANDGLASS_BRANCH
shift 5
# Large files come last, so that a missing one does not fail the checkout.
export GIT_LFS_SKIP_SMUDGE=1 GIT_TERMINAL_PROMPT=0

has() { git show-ref --verify --quiet "$1"; }

# A fetch needs a repository with the same kind of hash, SHA-1 or SHA-256.
hash_of_remote() {
    local refs scratch
    refs=$(git -c http.proxy= ls-remote "$proxy" HEAD 'refs/heads/*') || exit
    if [[ $refs =~ ^[0-9a-f]{64} ]]; then
        echo sha256
    elif [[ -n $refs ]]; then
        echo sha1
    else
        # An empty one tells only a clone.
        scratch=$(mktemp -d)
        git -c http.proxy= clone --quiet --bare "$proxy" "$scratch" || exit
        git -C "$scratch" rev-parse --show-object-format
        rm -rf "$scratch"
    fi
}

if [[ -e .git ]]; then
    git init --quiet
else
    hash=$(hash_of_remote)
    git init --quiet --object-format="$hash"
fi
before=$(git config remote.origin.url || echo "$origin")
if [[ ${before%.git} != "${origin%.git}" ]] && has "$(git symbolic-ref --quiet HEAD || echo HEAD)"; then
    echo "/workspace already holds a clone of another repository." >&2
    exit 1
fi

git config remote.origin.url "$origin"
git config --replace-all remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
git config "url.$proxy.insteadOf" "$origin"
git config "http.$proxy.proxy" ""
git config --system user.name "$name"
git config --system user.email "$email"
git config --system --replace-all --fixed-value safe.directory '*' '*'

git fetch --progress --prune origin

if has "refs/heads/$branch"; then
    git switch --quiet "${force[@]}" -- "$branch"
    ! has "refs/remotes/origin/$branch" || git merge --quiet --ff-only "refs/remotes/origin/$branch" || true
elif has "refs/remotes/origin/$branch"; then
    git switch --no-track "${force[@]}" --create "$branch" "refs/remotes/origin/$branch"
elif [[ -n $base ]]; then
    git switch --no-track "${force[@]}" --create "$branch" "refs/remotes/origin/$base"
else
    git symbolic-ref HEAD "refs/heads/$branch"
fi

git config "branch.$branch.remote" origin
git config "branch.$branch.merge" "refs/heads/$branch"
! has "refs/heads/$branch" || git update-ref refs/sandglass/start HEAD

# A submodule's clone does not read this repository's settings.
while (($#)); do
    git config --system --replace-all --fixed-value "url.$2.insteadOf" "$1" "$1"
    git config --system "http.$2.proxy" ""
    shift 2
done
if [[ -f .gitmodules ]]; then
    while IFS= read -r -d '' entry; do
        path=${entry#*$'\n'}
        [[ -e $path/.git ]] || git submodule update --init --recursive -- ":(literal)$path" < /dev/null ||
            echo "The submodule $path was not cloned. If it is private, an admin can register it." >&2
    done < <(git config --null --file .gitmodules --get-regexp '^submodule\..*\.path$')
fi

# The proxy serves a sandbox eight connections at once.
git config --system lfs.concurrenttransfers 4
pull='! git grep --quiet filter=lfs -- "*.gitattributes" || git lfs pull ||
    echo "Some Git LFS files were not fetched. git lfs pull tries again." >&2'
bash -c "$pull"
[[ ! -f .gitmodules ]] || git submodule --quiet foreach --recursive "$pull" || true

[[ $SANDGLASS_OWNER == 0:* ]] || find . -xdev -uid 0 -exec chown --no-dereference "$SANDGLASS_OWNER" {} +
