"""Hosts and sizes."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

# The host that `up` runs on its own machine.
LOCAL_HOST = "local"
DEFAULT_REGION = "local"
SILENT_AFTER = timedelta(seconds=30)


class Isolation(models.TextChoices):
    MICROVM = "microvm", "microVM"
    EMULATED_MICROVM = "emulated-microvm", "Emulated microVM"
    GVISOR = "gvisor", "gVisor"


class Host(models.Model):
    name = models.CharField(max_length=63, unique=True)
    # The path of a Unix socket, or an https address. Empty once the host is revoked.
    address = models.CharField(max_length=255, blank=True)
    # The host's certificate, and the secret that the host accepts.
    encrypted_credentials = models.TextField(blank=True, db_column="sealed_credentials")
    is_draining = models.BooleanField(default=False)
    # `busy_until` is set while a worker fetches the host's report. `trouble` is the last attempt's error, if any.
    busy_until = models.DateTimeField(null=True)
    trouble = models.CharField(max_length=500, blank=True)
    # The remaining fields come from the host's last report.
    identity = models.CharField(max_length=64, blank=True)
    isolation = models.CharField(max_length=32, choices=Isolation, blank=True)
    region = models.CharField(max_length=63, default=DEFAULT_REGION)
    cores = models.PositiveIntegerField(default=0)
    memory_mib = models.PositiveIntegerField(default=0)
    accepting = models.BooleanField(default=False)
    disk_is_low = models.BooleanField(default=False)
    # The hosts from which pip, npm and apt install there.
    package_hosts = models.JSONField(default=dict, db_default={})
    seen_at = models.DateTimeField(null=True)
    # These come only every few seconds. The pool has `ready` and `wanted`, as lists of vCPUs, MiB and a count.
    sampled_at = models.DateTimeField(null=True)
    warm_pool = models.JSONField(default=dict, db_default={})

    def __str__(self) -> str:
        return self.name

    @property
    def is_revoked(self) -> bool:
        return not self.address

    @property
    def is_silent(self) -> bool:
        return self.seen_at is None or self.seen_at <= timezone.now() - SILENT_AFTER

    @property
    def is_open(self) -> bool:
        return self.accepting and not (self.is_draining or self.is_silent)

    @property
    def health(self) -> str:
        conditions = {
            "Revoked": self.is_revoked,
            "Silent": self.is_silent,
            "Shutting down": not self.accepting,
            "Draining": self.is_draining,
            "Disk nearly full": self.disk_is_low,
        }
        return next((name for name, holds in conditions.items() if holds), "Healthy")


class JoinToken(models.Model):
    """A one-time token with which a machine joins as a host. It is deleted when it is used."""

    name = models.CharField(max_length=63, unique=True)
    digest = models.CharField(max_length=64, unique=True)
    encrypted = models.TextField(db_column="sealed")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Size(models.Model):
    """A machine size. Its price multiplier is in the price list, under the size's name."""

    name = models.CharField(max_length=63, unique=True)
    vcpus = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField()
    is_default = models.BooleanField(default=False)
    is_offered = models.BooleanField(default=True)

    class Meta:
        ordering = ["vcpus", "memory_mib"]

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def name_for(vcpus: int, memory_gb: int) -> str:
        return f"{vcpus}vcpu-{memory_gb}gb"

    @property
    def memory_gb(self) -> str:
        return f"{self.memory_mib / 1024:g}"
