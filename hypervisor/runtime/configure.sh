# shellcheck shell=sh
# Runs once inside a new guest tree, after the overlay is copied in.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin LC_ALL=C.UTF-8

update-ca-certificates
useradd --create-home --uid 1000 --shell /bin/bash sandbox
chmod 440 /etc/sudoers.d/sandbox
mkdir -p /workspace

for name in halt reboot shutdown; do
    ln -s poweroff "/usr/local/sbin/$name"
done

# Node.js finds its libraries through /proc. The mount ends with this script.
mount -t proc proc /proc
node --version
