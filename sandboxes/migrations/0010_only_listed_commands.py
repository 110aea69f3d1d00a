"""Terminals, connections and helper programs no longer have rows. Their rows lasted only ten minutes past their end."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("sandboxes", "0009_reported_drive_traffic")]

    operations = [
        migrations.RunSQL(
            ["DELETE FROM sandboxes_command WHERE kind <> 'command'", "SET CONSTRAINTS ALL IMMEDIATE"],
            migrations.RunSQL.noop,
        ),
        migrations.RemoveIndex(model_name="command", name="commands_to_forget"),
        migrations.RemoveField(model_name="command", name="kind"),
    ]
