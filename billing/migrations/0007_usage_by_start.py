"""The Usage tab lists rows by when the usage happened, and not by when it was charged."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("billing", "0006_payment_total_units")]

    operations = [
        migrations.RemoveIndex("usage", "usage_by_time"),
        migrations.AddIndex("usage", models.Index(fields=["wallet", "-started_at"], name="usage_by_start")),
    ]
