"""Who may use and change an image, how long it is kept, and what it costs."""

import pytest

from billing.metering import meters
from common.errors import ApiError
from hypervisor.protocol.errors import HostError
from portal.backups.actions import keeping_layers
from sandboxes import sweeps
from sandboxes.create.presets import save_preset
from sandboxes.image_jobs.actions import pull_image
from sandboxes.images.access import kept_images
from sandboxes.images.actions import delete_image
from sandboxes.images.blobs import blob_path
from sandboxes.lifecycle.actions import delete_sandbox, start_sandbox, stop_sandbox
from sandboxes.models import Host
from sandboxes.options import CreateRequest
from sandboxes.registries.actions import add_registry
from sandboxes.snapshots.actions import delete_snapshot, save_snapshot
from tests.support.images import OciImage
from tests.support.sandboxes import create, fresh, import_image
from tests.support.team import Api

DAY = 86400


def test_a_deleted_image_is_charged_for_until_its_last_snapshot_goes(clock, team, fake_host):
    admin, image = team.admin, import_image(team.admin).image
    sandbox = create(admin, image="app")
    snapshot = save_snapshot(actor=admin, sandbox=sandbox, name="saved")
    delete_sandbox(actor=admin, sandbox=fresh(sandbox))
    delete_image(actor=admin, image=image)
    blob = blob_path(team.workspace.id, image.layers[0]["digest"])

    clock.advance(DAY)
    assert (blob.exists(), fake_host.images) == (True, {image.spec.id})
    delete_snapshot(actor=admin, snapshot=snapshot)
    clock.advance(DAY)
    Api(team.owner).call("GET", "/billing/balance")

    # One GB, for one of March's 31 days, at 0.05 for a GB-month.
    assert meters.charged_for([image.id])[image.id]["storage"] == 50_000_000 // 31
    assert (blob.exists(), fake_host.images, list(kept_images(admin))) == (False, set(), [])


def test_no_layer_is_deleted_during_a_backup(team, fake_host, settings):
    image = import_image(team.admin).image
    blob = blob_path(team.workspace.id, image.layers[0]["digest"])

    with keeping_layers(settings.MEDIA_ROOT):
        delete_image(actor=team.admin, image=image)
        assert blob.exists()
    sweeps.collect_all_images()

    assert not blob.exists()


@pytest.mark.parametrize("is_known", [False, True], ids=["refusing", "in trouble"])
def test_a_host_that_could_not_remove_an_image_is_asked_again(team, fake_host, monkeypatch, is_known):
    image = import_image(team.admin).image

    def refuse(image_id):
        raise HostError("A disk still needs the image.", code="conflict")

    with monkeypatch.context() as patch:
        patch.setattr(fake_host, "delete_image", refuse)
        Host.objects.update(trouble="It is not answering." if is_known else "")
        delete_image(actor=team.admin, image=image)
    assert fake_host.images == {image.spec.id}
    Host.objects.update(trouble="")
    sweeps.erase_storage()

    assert fake_host.images == set()


def test_a_host_that_has_lost_an_image_is_sent_it_again(clock, team, fake_host):
    image = import_image(team.admin).image
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin, image=image.digest))
    fake_host.images.clear()

    assert start_sandbox(actor=team.admin, sandbox=sandbox).state == "running"
    assert fake_host.images == {image.spec.id}


def test_a_developer_uses_any_image_and_replaces_only_their_own(clock, team, fake_host):
    shared, other = import_image(team.admin, "shared").image, OciImage({"other": ""})
    import_image(team.developer, "mine")

    assert create(team.developer, image="shared").disk.image == shared
    assert import_image(team.developer, "mine", other).state == "succeeded"
    with pytest.raises(ApiError, match="can replace or delete shared"):
        import_image(team.developer, "shared", other)
    with pytest.raises(ApiError, match="can replace or delete shared"):
        delete_image(actor=team.developer, image=shared)


def test_a_preset_keeps_its_image_and_a_plain_word_is_not_pulled(clock, team, fake_host):
    image = import_image(team.admin).image
    save_preset(actor=team.admin, name="web", options=CreateRequest(image="app"))

    with pytest.raises(ApiError, match="preset"):
        delete_image(actor=team.admin, image=image)
    with pytest.raises(ApiError, match="write alpine:latest"):
        create(team.admin, image="alpine")


@pytest.mark.parametrize("host", ["127.0.0.1:5000", "localhost:5000", "10.0.0.5", "[::1]:5000", "0x7f.1"])
def test_an_internal_registry_is_refused(team, settings, host):
    settings.REGISTRIES_INTERNAL = []

    with pytest.raises(ApiError, match="SANDGLASS_REGISTRIES_INTERNAL"):
        pull_image(actor=team.admin, reference=f"{host}/app", labels={})
    with pytest.raises(ApiError, match="SANDGLASS_REGISTRIES_INTERNAL"):
        add_registry(actor=team.admin, host=f"http://{host}")


@pytest.mark.parametrize(
    ("dockerfile", "words"),
    [
        ("FROM scratch\n\nFETCH it", "Line 3: Unknown instruction"),
        ("FROM scratch\r\nCOPY --parents a \\\r\n b", "Line 2: COPY --parents is not supported"),
        ("FROM scratch\r\rCOPY --parents a b\r", "Line 3: COPY --parents is not supported"),
        ("FROM scratch\nENV A='\r'\nFETCH it", "Line 3: Unknown instruction"),
        ("FROM scratch\nRUN --security=insecure true", "Line 2: RUN --security is not supported"),
        ("FROM scratch\nRUN --mount=type=secret,id=a,required true", "Line 2: RUN --mount="),
        ("FROM scratch\nADD https://git.test/a.git /a", "Line 2: ADD of a git repository"),
        ("FROM scratch AS a\nCOPY --from=a x x", "Line 2: The stages depend on each other"),
        ("FROM --platform=linux/arm64 scratch", "Line 1: The platform"),
        ("FROM $UNSET", "Line 1: The image's name is empty"),
        ("# syntax=example/other\nFROM scratch", "Line 1: The syntax"),
        ("RUN true", "Line 1: RUN comes before the first FROM"),
        (
            "FROM scratch\nENV A=aaaaaaaaaa\n" + "ENV A=$A$A$A$A$A$A$A$A$A$A\n" * 9,
            "Line 6: An image's variables have at most",
        ),
    ],
)
def test_an_instruction_that_is_not_supported_is_refused_with_its_line(
    clock, team, fake_host, dockerfile, words
):
    api = Api(team.admin)

    answer = api.call("POST", "/image-builds", {"name": "app", "dockerfile": dockerfile})

    if answer.status_code == 202:
        answer = api.call("GET", f"/image-jobs/{answer.json()['id']}")
    assert words in answer.text
    assert (fake_host.runs, list(kept_images(team.admin))) == ({}, [])
