"""What is particular to microVMs."""

import pytest

from hypervisor.backends.protocol import Shape
from hypervisor.backends.qemu.process import Emulator
from hypervisor.backends.qemu.templates import Template
from tests.support.host_daemon import report_of, wait_for_end

pytestmark = pytest.mark.parametrize("host", ["qemu"], indirect=True)


def test_a_start_restores_a_template(host):
    assert report_of(host.client, host.boot()).from_template


@pytest.mark.thorough
def test_a_damaged_template_gives_way_to_a_cold_boot(host):
    host.client.prepare_template(vcpus=1, memory_mib=640)
    image = host.directory.current_image()
    template = Template(
        Emulator(image.runtime, host.directory.choices()["accelerator"]), image, Shape(1, 640)
    )
    (template.directory / "state").write_bytes(b"damaged")

    spec = host.boot(memory_mib=640)

    assert not report_of(host.client, spec).from_template
    assert host.shell(spec, "echo booted") == "booted"
    assert not template.directory.exists()


def test_a_kernel_panic_is_a_crash(host):
    spec = host.boot()

    host.begin(spec, "sleep 0.2; echo c > /proc/sysrq-trigger")

    assert wait_for_end(host.client, spec).cause == "crashed"
