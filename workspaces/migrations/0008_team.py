"""Developers, service accounts, passkeys, and a workspace's own rules."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0007_plain_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="apitoken",
            name="former_digest",
            field=models.CharField(blank=True, db_default="", default="", db_index=True, max_length=64),
        ),
        migrations.AddField(
            model_name="apitoken",
            name="former_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="apitoken",
            name="proofs",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="apitoken",
            name="renewed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="devicelogin",
            name="proofs",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="sshkey",
            name="proofs",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="user",
            name="dotfiles_url",
            field=models.CharField(blank=True, db_default="", default="", max_length=500),
        ),
        migrations.AddField(
            model_name="user",
            name="git_email",
            field=models.CharField(blank=True, db_default="", default="", max_length=254),
        ),
        migrations.AddField(
            model_name="user",
            name="git_name",
            field=models.CharField(blank=True, db_default="", default="", max_length=100),
        ),
        migrations.AddField(
            model_name="workspace",
            name="closed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="sign_in_rule",
            field=models.CharField(
                choices=[
                    ("any", "Any method"),
                    ("two-factor", "Two-factor"),
                    ("single-sign-on", "Single sign-on"),
                ],
                db_default="any",
                default="any",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="invitation",
            name="role",
            field=models.CharField(
                blank=True,
                choices=[
                    ("owner", "Owner"),
                    ("admin", "Admin"),
                    ("developer", "Developer"),
                    ("member", "Member"),
                    ("finance", "Finance"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="membership",
            name="role",
            field=models.CharField(
                choices=[
                    ("owner", "Owner"),
                    ("admin", "Admin"),
                    ("developer", "Developer"),
                    ("member", "Member"),
                    ("finance", "Finance"),
                ],
                max_length=16,
            ),
        ),
        migrations.CreateModel(
            name="FormerName",
            fields=[
                ("name", models.CharField(max_length=63, primary_key=True, serialize=False)),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="former_names",
                        to="workspaces.workspace",
                    ),
                ),
            ],
        ),
    ]
