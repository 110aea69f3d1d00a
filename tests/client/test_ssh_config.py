"""The block for ~/.ssh/config is quoted as each system's OpenSSH reads it."""

import subprocess

from sandglass.cli.subcommands.sandboxes.ssh import config_block


def test_on_windows_a_path_with_spaces_is_in_double_quotes():
    proxy = [r"C:\Program Files\Python\python.exe", "-m", "sandglass"]

    block = config_block(proxy, "alias", r"C:\Users\A B\known_hosts", on_windows=True)

    assert r'ProxyCommand "C:\Program Files\Python\python.exe" -m sandglass %r@%n' in block
    assert 'UserKnownHostsFile "C:/Users/A B/known_hosts"' in block


def test_openssh_reads_spaces_and_percent_signs_as_they_are(tmp_path):
    (config := tmp_path / "config").write_text(config_block(["true"], "alias", "/home/100% me/known_hosts"))

    settings = subprocess.check_output(["ssh", "-G", "-F", config, "build.sandglass"], text=True).splitlines()

    assert {"user image-user", "userknownhostsfile /home/100% me/known_hosts"} <= set(settings)
