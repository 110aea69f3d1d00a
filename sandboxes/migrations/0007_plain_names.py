"""Renames a model and some fields. The columns of encrypted fields keep their names."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sandboxes", "0006_fixed_expiry")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("command", "sealed_spec", "encrypted_spec"),
                migrations.AlterField(
                    "command", "encrypted_spec", models.TextField(blank=True, db_column="sealed_spec")
                ),
                migrations.RenameField("host", "sealed_credentials", "encrypted_credentials"),
                migrations.AlterField(
                    "host",
                    "encrypted_credentials",
                    models.TextField(blank=True, db_column="sealed_credentials"),
                ),
                migrations.RenameField("jointoken", "sealed", "encrypted"),
                migrations.AlterField("jointoken", "encrypted", models.TextField(db_column="sealed")),
                migrations.RenameField("repository", "sealed_credential", "encrypted_credential"),
                migrations.AlterField(
                    "repository", "encrypted_credential", models.TextField(db_column="sealed_credential")
                ),
                migrations.RenameField("sandbox", "sealed_env", "encrypted_env"),
                migrations.AlterField(
                    "sandbox", "encrypted_env", models.TextField(blank=True, db_column="sealed_env")
                ),
                migrations.RenameField("task", "sealed_invocation", "encrypted_invocation"),
                migrations.AlterField(
                    "task",
                    "encrypted_invocation",
                    models.TextField(blank=True, default="", db_column="sealed_invocation"),
                ),
            ]
        ),
        migrations.RenameField("sandbox", "refusal_code", "error_code"),
        migrations.RenameModel("Rules", "WorkspacePolicy"),
        migrations.AlterField(
            "workspacepolicy",
            "workspace",
            models.OneToOneField(
                "workspaces.workspace",
                models.CASCADE,
                primary_key=True,
                related_name="policy",
                serialize=False,
            ),
        ),
    ]
