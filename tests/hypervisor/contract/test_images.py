"""Users' own images on a host: unpacking them, running in them, and removing them."""

import tarfile
import uuid

import pytest

from hypervisor.agent.layout import SOURCES
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import Environment, Layer, WarmPoolCounts
from tests.support.host_daemon import report_of, run_spec
from tests.support.images import (
    PEOPLE,
    OciImage,
    bomb,
    busybox,
    digest_of,
    entry,
    folder,
    hard_link,
    symlink,
    tar_of,
)
from tests.support.waiting import eventually

on_gvisor = pytest.mark.parametrize("host", ["gvisor"], indirect=True)


def boot(host, image, **environment):
    return host.boot(image_id=image.send_to(host.client), environment=Environment(**environment))


def test_layers_are_applied_as_the_specification_has_them(host):
    first = {
        "usr/lib": folder(),
        "lib": symlink("usr/lib"),
        "gone/file": "1",
        "opaque/old": "1",
        "opaque/kept/old": "1",
        "becomes-folder": "1",
        "owned": entry("mine", uid=1001, gid=50, mode=0o4750, mtime=1_000_000_000),
        "huge-owner": entry("npm", uid=718_322_462),
        "device": entry(type=tarfile.CHRTYPE),
    }
    second = {
        ".wh.gone": "",
        "opaque/kept/new": "2",
        "opaque/.wh..wh..opq": "",
        "becomes-folder/": folder(),
        "lib/through-link": "2",
        "/absolute": "2",
        "linked": hard_link("owned"),
        "tmp/seed": "in tmp",
        "run/service": folder(uid=1001),
        "workspace/seed": "in workspace",
    }
    spec = boot(host, busybox(first, second))

    listing = host.shell(
        spec, "cd /; find gone device opaque becomes-folder usr/lib absolute 2> /dev/null | sort"
    )
    assert listing.split() == [
        *(
            "absolute",
            "becomes-folder",
            "opaque",
            "opaque/kept",
            "opaque/kept/new",
            "usr/lib",
            "usr/lib/through-link",
        )
    ]
    assert host.shell(spec, "stat -c '%u %g %a %Y %h' /linked") == "1001 50 4750 1000000000 2"
    assert host.shell(spec, "stat -c %u /huge-owner /run/service").split() == ["65534", "1001"]
    assert host.shell(spec, "cat /tmp/seed; echo; cat seed") == "in tmp\nin workspace"


def test_an_image_without_libc_keeps_its_changes_and_gets_its_defaults(host):
    image = busybox(PEOPLE | {"etc/resolv.conf": "nameserver 203.0.113.9\n"})
    defaults = {"user": "app", "workdir": "/srv/app", "variables": {"PATH": "/bin", "MODE": "test"}}
    spec = boot(host, image, **defaults)

    assert host.shell(spec, "id -un; id -G; pwd; echo $PATH $MODE $HOME").splitlines() == [
        "app",
        "1001 50",
        "/srv/app",
        "/bin test /home/app",
    ]
    assert host.shell(spec, "id -u; id -g", user="4000:4001").split() == ["4000", "4001"]
    assert "203.0.113.9" not in host.shell(spec, "cat /etc/resolv.conf")
    assert "localhost" in host.shell(spec, "cat /etc/hosts")
    host.shell(spec, "echo one > here; echo two > /tmp/there; echo three > /workspace/also")

    host.client.stop_run(spec.id)
    again = host.boot(spec.sandbox_id, image_id=spec.image_id, environment=spec.environment)

    assert host.shell(again, "cat here /tmp/there /workspace/also").split() == ["one", "two", "three"]


@pytest.mark.thorough_on_qemu
def test_an_image_with_no_programs_at_all_has_a_shell_and_the_tools(host):
    spec = boot(host, OciImage({"greeting": "hello"}))

    assert host.shell(spec, "cat /greeting | wc -c") == "5"
    script = (
        "git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x; git log --format=%s"
    )
    assert host.shell(spec, script, uses_tools=True) == "x"


def test_sudo_serves_the_images_user_and_whom_sudoers_names(host):
    spec = boot(host, busybox(PEOPLE), user="app")

    assert host.shell(spec, "sudo id -u; sudo -u guest id -un; echo in | sudo cat").split() == [
        "0",
        "guest",
        "in",
    ]
    assert (
        host.shell(spec, "A=1 B=2 sudo --preserve-env=A C=3 sh -c 'echo $A,$B,$C,$SUDO_USER'") == "1,,3,app"
    )
    assert host.shell(spec, "sudo sh -c 'exit 7'; echo $?; sudo nothing; echo $?").splitlines() == [
        *("7", "sudo: nothing: command not found", "1")
    ]
    assert "guest is not allowed" in host.shell(spec, "! sudo id -u", user="guest")

    host.shell(
        spec, "mkdir /etc/sudoers.d; echo 'guest ALL=(ALL) NOPASSWD:ALL' > /etc/sudoers.d/x", user="root"
    )
    assert host.shell(spec, "sudo id -u", user="guest") == "0"


@pytest.mark.thorough_on_qemu
def test_sudo_works_for_the_default_images_user_even_on_a_terminal(host):
    spec = host.boot()

    assert host.shell(spec, "sudo -n id -un; sudo -i pwd", user="sandbox").split() == ["root", "/root"]
    on_terminal = "sudo sh -c 'stty size; id -un'"
    assert host.shell(spec, on_terminal, user="sandbox", terminal=(30, 90), stdin=True).split() == [
        "30",
        "90",
        "root",
    ]


def with_layer(blob, diff_id=None):
    image = OciImage()
    image.layers = [Layer(diff_id=diff_id or digest_of(blob), **image.add(blob))]
    return image


HOSTILE = {
    "outside the image's root": lambda canary: OciImage({f"{'../' * 12}{canary}/x": "x"}),
    "leads outside the image": lambda canary: OciImage({"out": symlink(str(canary)), "out/x": "x"}),
    "which is outside": lambda canary: OciImage({"x": hard_link(f"{'../' * 12}etc/passwd")}),
    "would delete outside": lambda canary: OciImage({"a/.wh...": ""}),
    "decompression bomb": lambda canary: bomb(),
    "its image expects": lambda canary: with_layer(tar_of({"a": "a"}), digest_of(b"another")),
    "not a whole tar": lambda canary: with_layer(tar_of({"a": "a" * 5000})[:2000]),
    "header is damaged": lambda canary: with_layer(tar_of({"a": ""})[:512] + b"x" * 1024),
    "header is too large": lambda canary: OciImage({"a": entry(pax_headers={"comment": "x" * 2**21})}),
    "nested more than": lambda canary: OciImage({"a/" * 300 + "x": "x"}),
}


@on_gvisor
@pytest.mark.parametrize("cause", HOSTILE)
def test_a_hostile_layer_is_refused_and_leaves_nothing(host, tmp_path, cause):
    with pytest.raises(HostError, match=cause) as caught:
        HOSTILE[cause](tmp_path).send_to(host.client)

    assert caught.value.code == "invalid"
    assert not [*tmp_path.iterdir(), *host.pool.images.iterdir(), *host.pool.temporary.iterdir()]


@on_gvisor
def test_the_limit_on_size_covers_layers_that_the_host_has_already(host):
    first, second = {"a": bytes(600_000)}, {"b": bytes(600_000)}
    OciImage(first).send_to(host.client, max_bytes=10**6)

    with pytest.raises(HostError, match="An image can have at most"):
        OciImage(first, second).send_to(host.client, max_bytes=10**6)


@on_gvisor
def test_only_new_layers_are_sent_and_never_those_of_another_workspace(host):
    busybox().send_to(host.client)
    longer = busybox({"new": "layer"})
    del longer.blobs[longer.layers[0].digest]

    assert host.shell(boot(host, longer), "cat /new") == "layer"
    with pytest.raises(FileNotFoundError):
        longer.send_to(host.client, uuid.uuid4())


@on_gvisor
def test_an_image_stays_while_a_disk_or_a_snapshot_needs_it(host):
    spec, snapshot_id = boot(host, busybox()), uuid.uuid4()
    host.client.save_snapshot(snapshot_id, spec.sandbox_id)

    for delete, name in (
        (host.client.delete_sandbox, spec.sandbox_id),
        (host.client.delete_snapshot, snapshot_id),
    ):
        with pytest.raises(HostError, match="still needs"):
            host.client.delete_image(spec.image_id)
        delete(name)
    host.client.delete_image(spec.image_id)

    with pytest.raises(HostError) as caught:
        host.client.start_run(run_spec(image_id=spec.image_id))
    assert caught.value.code == "image_missing"


def test_a_build_reads_its_sources_and_cannot_change_them(host):
    sources = [OciImage({"name": name}).send_to(host.client) for name in ("first", "second")]
    spec = host.boot(image_id=busybox().send_to(host.client), source_ids=sources)

    assert host.shell(spec, "cat 0/name 1/name; ! touch 0/name 2> /dev/null", cwd=SOURCES) == "firstsecond"


@pytest.mark.thorough_on_qemu
def test_the_warm_pool_follows_demand_for_a_snapshot_within_its_budget(host):
    source, snapshot_id = boot(host, busybox()), uuid.uuid4()
    host.shell(source, "echo saved > /state")
    host.client.save_snapshot(snapshot_id, source.sandbox_id)
    wanted = {"snapshot_id": snapshot_id, "image_id": source.image_id}
    target = WarmPoolCounts(disk_gib=20, most_of_a_kind=1, demand_memory_mib=1024)

    def wait_for_machines(count):
        eventually(lambda: host.client.report().warm_on_demand == count, seconds=120)

    host.client.set_warm_pool_target(target)
    try:
        assert not any(report_of(host.client, host.boot(**wanted)).from_warm_pool for _ in range(2))
        wait_for_machines(1)
        warm = host.boot(**wanted, host_name="warm", environment=Environment(variables={"A": "1"}))
        assert report_of(host.client, warm).from_warm_pool
        assert host.shell(warm, "cat /state; hostname; echo $A").split() == ["saved", "warm", "1"]

        wait_for_machines(1)
        host.client.set_warm_pool_target(target.model_copy(update={"demand_memory_mib": 1}))
        wait_for_machines(0)
        host.client.set_warm_pool_target(target)
        wait_for_machines(1)
        host.client.delete_snapshot(snapshot_id)
        assert host.client.report().warm_on_demand == 0
    finally:
        host.client.set_warm_pool_target(WarmPoolCounts())


@on_gvisor
def test_an_image_is_deleted_while_a_warm_machine_boots_on_it(host):
    image_id = busybox().send_to(host.client)
    for _ in range(2):
        host.client.delete_sandbox(host.boot(image_id=image_id).sandbox_id)

    host.client.set_warm_pool_target(WarmPoolCounts(disk_gib=20, most_of_a_kind=1, demand_memory_mib=1024))
    try:
        eventually(lambda: any(host.directory.warm.iterdir()))
        host.client.delete_image(image_id)
        assert [*host.pool.images.iterdir(), *host.pool.blank_disks.iterdir()] == []
    finally:
        host.client.set_warm_pool_target(WarmPoolCounts())


DOCKER = """
set -e
trap '[ $? = 0 ] || tail -n 5 /var/log/dockerd.log' EXIT
mkdir -p /project/root/bin && cd /project && cp /run/sandglass/runtime/usr/lib/sandglass/busybox root/bin
tar -C root -c . | docker import - localhost/base > /dev/null
printf 'FROM localhost/base\\nRUN ["/bin/busybox", "sh", "-c", "echo built > /note"]\\n' > Dockerfile
docker build --quiet {network} --tag localhost/made . > /dev/null 2> errors || cat errors
echo mounted > root/file
docker run --rm {network} --volume /project/root:/shared localhost/made /bin/busybox cat /note /shared/file
cat > compose.yaml << END
services:
  app: {{image: localhost/made, command: /bin/busybox echo composed, network_mode: {mode}}}
END
docker compose --progress quiet up --no-log-prefix --abort-on-container-exit 2> errors | grep -o composed || cat errors
"""


@pytest.mark.thorough_on_qemu
def test_docker_builds_and_runs_in_an_image_that_has_none(host):
    spec = boot(host, busybox(), has_docker=True)
    network, mode = ("--network host", "host") if host.backend == "gvisor" else ("", "bridge")

    assert host.shell(spec, DOCKER.format(network=network, mode=mode)).split() == [
        "built",
        "mounted",
        "composed",
    ]
    up = f"docker run -d {network} --name up localhost/made /bin/busybox sleep 600 > /dev/null"
    host.shell(spec, up)
    if host.backend != "gvisor":
        assert "inet 172." in host.shell(spec, "docker exec up /bin/busybox ip address show eth0")

    assert not host.pause(spec).frozen_because
    spec = host.resume(spec)

    again = f"docker run --rm {network} localhost/made /bin/busybox echo anew"
    assert host.shell(spec, f"docker ps --format '{{{{.Names}}}}'; {again}").split() == ["up", "anew"]
