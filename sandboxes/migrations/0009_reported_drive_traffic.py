from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sandboxes", "0008_sandbox_parts"),
    ]

    operations = [
        migrations.AddField(
            model_name="attachment",
            name="reported_read_bytes",
            field=models.PositiveBigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="attachment",
            name="reported_written_bytes",
            field=models.PositiveBigIntegerField(db_default=0, default=0),
        ),
    ]
