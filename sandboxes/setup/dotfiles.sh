# Runs in a guest: NAME EMAIL DOTFILES_URL PROXY_URL. The last two are empty for someone without dotfiles.
set -euo pipefail
name=$1 email=$2 origin=$3 proxy=$4 folder=$HOME/.dotfiles

((EUID == 0)) && as_root=() || as_root=(/run/sandglass/bin/sudo)
"${as_root[@]}" "$(command -v git)" config --system user.name "$name"
"${as_root[@]}" "$(command -v git)" config --system user.email "$email"
[[ -n $origin ]] || exit 0

# A snapshot may hold someone else's dotfiles. Nothing that is replaced is deleted.
keep() { mv --backup=numbered --no-target-directory -- "$1" "$1.before"; }

through_proxy=(--config "url.$proxy.insteadOf=$origin.git" --config "http.$proxy.proxy=")
if [[ $(git -C "$folder" config remote.origin.url 2> /dev/null) != "$origin.git" ]]; then
    scratch=$(mktemp -d "$folder.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    git clone --quiet "${through_proxy[@]}" "$origin.git" "$scratch/clone"
    [[ ! -e $folder ]] || keep "$folder"
    mv "$scratch/clone" "$folder"
fi

cd "$folder"
for script in install.sh install bootstrap.sh bootstrap script/bootstrap setup.sh setup script/setup; do
    if [[ -f $script ]]; then
        echo "Running $script."
        # The image's own programs come first again.
        PATH=${PATH#*:}:${PATH%%:*}
        if [[ -x $script ]]; then "./$script"; else bash "$script"; fi
        exit
    fi
done

for file in .[!.]*; do
    case $file in .git | .github | .gitattributes | .gitignore | .gitmodules) continue ;; esac
    [[ $HOME/$file -ef $file ]] && continue
    [[ ! -e $HOME/$file && ! -L $HOME/$file ]] || keep "$HOME/$file"
    ln --symbolic --verbose "$folder/$file" "$HOME/$file"
done
