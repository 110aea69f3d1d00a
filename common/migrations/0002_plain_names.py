"""Renames the encrypted field. Its column keeps its name."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("common", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("keyrecord", "sealed_keys", "encrypted_keys"),
                migrations.AlterField(
                    "keyrecord", "encrypted_keys", models.TextField(db_column="sealed_keys")
                ),
            ]
        ),
    ]
