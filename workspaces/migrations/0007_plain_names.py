"""Renames the encrypted fields. Their columns keep their names."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0006_disabled_webhooks_and_reclaimed_accounts")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("webhook", "sealed", "encrypted"),
                migrations.AlterField("webhook", "encrypted", models.TextField(db_column="sealed")),
                migrations.RenameField("idempotentrequest", "sealed_answer", "encrypted_answer"),
                migrations.AlterField(
                    "idempotentrequest",
                    "encrypted_answer",
                    models.TextField(blank=True, db_column="sealed_answer"),
                ),
            ]
        ),
    ]
