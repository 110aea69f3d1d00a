"""Adds budgets for labels and people, a company's details, and daily totals. Usage gets its own name and labels."""

import django.db.models.deletion
from django.db import migrations, models

NAME_USAGE = """
ALTER TABLE billing_usage DISABLE TRIGGER append_only;
UPDATE billing_usage SET subject_name = hold.subject_name, labels = hold.labels
    FROM billing_hold hold WHERE hold.id = hold_id;
UPDATE billing_usage SET subject_name = tally.subject_name, labels = tally.labels
    FROM billing_tally tally WHERE tally.id = tally_id;
ALTER TABLE billing_usage ENABLE TRIGGER append_only;
"""

ADD_TO_DAY_TOTALS = """
INSERT INTO billing_daytotal AS total (wallet_id, day, dimension, key, amount)
SELECT usage.wallet_id, usage.day, facet.dimension, facet.key, sum(usage.amount)
FROM {usage} usage
CROSS JOIN LATERAL (
    SELECT size, creator_email FROM billing_hold WHERE id = usage.hold_id
    UNION ALL
    SELECT NULL, creator_email FROM billing_tally WHERE id = usage.tally_id
) source
CROSS JOIN LATERAL (
    VALUES ('size', source.size), ('person', source.creator_email)
    UNION ALL
    SELECT unnest(ARRAY['label', 'label:' || key]), unnest(ARRAY[key, value]) FROM jsonb_each_text(usage.labels)
) facet (dimension, key)
WHERE facet.key IS NOT NULL
GROUP BY 1, 2, 3, 4
ON CONFLICT (wallet_id, dimension, day, key) DO UPDATE SET amount = total.amount + excluded.amount;
"""

TOTALS_FOLLOW_USAGE = """
CREATE OR REPLACE FUNCTION add_to_totals() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO billing_total AS total (wallet_id, month, dimension, key, name, seconds, quantity, amount)
    SELECT usage.wallet_id, date_trunc('month', usage.day::timestamp)::date, facet.dimension, facet.key,
        coalesce((array_agg(facet.name ORDER BY usage.id DESC))[1], facet.key),
        coalesce(sum(usage.seconds) FILTER (WHERE source.meter = 'compute'), 0),
        coalesce(sum(usage.quantity), 0), sum(usage.amount)
    FROM added usage
    CROSS JOIN LATERAL (
        SELECT 'compute', size, subject_id, '', creator_email, token_id
        FROM billing_hold WHERE id = usage.hold_id
        UNION ALL
        SELECT meter, NULL, subject_id, coalesce(' (' || nullif(subject_kind, 'sandbox') || ')', ''),
            creator_email, token_id
        FROM billing_tally WHERE id = usage.tally_id
    ) source (meter, size, subject_id, suffix, creator_email, token_id)
    CROSS JOIN LATERAL (
        VALUES
            ('day', to_char(usage.day, 'YYYY-MM-DD'), NULL),
            ('line', CASE WHEN usage.late THEN 'late' ELSE concat_ws(':', source.meter, source.size) END, NULL),
            ('meter', source.meter, NULL),
            ('sandbox', source.subject_id::text, usage.subject_name || source.suffix),
            ('size', source.size, NULL),
            ('person', source.creator_email, NULL),
            ('token', source.token_id::text, NULL),
            ('label', CASE WHEN usage.labels = '{{}}' THEN '' END, 'No label')
        UNION ALL
        SELECT 'label', key || '=' || value, NULL FROM jsonb_each_text(usage.labels)
    ) facet (dimension, key, name)
    WHERE facet.key IS NOT NULL
    GROUP BY 1, 2, 3, 4
    ON CONFLICT (wallet_id, month, dimension, key)
    DO UPDATE SET name = excluded.name, seconds = total.seconds + excluded.seconds,
        quantity = total.quantity + excluded.quantity, amount = total.amount + excluded.amount;
    {day_totals}
    RETURN NULL;
END $$;
"""


def _wallet(related_name: str) -> models.ForeignKey:
    return models.ForeignKey(
        db_index=False,
        on_delete=django.db.models.deletion.PROTECT,
        related_name=related_name,
        to="billing.wallet",
    )


def _id() -> models.BigAutoField:
    return models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


class Migration(migrations.Migration):
    dependencies = [("billing", "0007_usage_by_start")]
    operations = [
        migrations.AddField("wallet", "is_closed", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("wallet", "month_to_email", models.DateField(null=True)),
        migrations.RunSQL("UPDATE billing_wallet SET month_to_email = open_month"),
        migrations.AlterField("wallet", "month_to_email", models.DateField()),
        migrations.AddField(
            "hold", "short_key", models.CharField(blank=True, db_default="", default="", max_length=254)
        ),
        migrations.AddField("hold", "former_subjects", models.JSONField(db_default=[], default=list)),
        migrations.AlterField(
            "hold",
            "short",
            models.CharField(
                blank=True,
                choices=[
                    ("credit", "the workspace's credit"),
                    ("budget", "the workspace's monthly budget"),
                    ("label", "the monthly budget for"),
                    ("person", "the monthly budget for"),
                    ("limit", "the monthly spend limit for"),
                    ("token", "the spend cap of the token that started it"),
                ],
                max_length=16,
            ),
        ),
        migrations.AddField(
            "usage", "subject_name", models.CharField(default="", max_length=63), preserve_default=False
        ),
        migrations.AddField("usage", "labels", models.JSONField(default=dict)),
        migrations.RunSQL([NAME_USAGE]),
        migrations.CreateModel(
            "Budget",
            [
                ("id", _id()),
                (
                    "kind",
                    models.CharField(
                        choices=[("label", "Label"), ("person", "Person"), ("limit", "Limit")], max_length=16
                    ),
                ),
                ("key", models.CharField(blank=True, max_length=254)),
                ("amount", models.PositiveBigIntegerField()),
                ("wallet", _wallet("budgets")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("wallet", "kind", "key"), name="one_budget_per_key")
                ]
            },
        ),
        migrations.CreateModel(
            "Company",
            [
                (
                    "wallet",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="company",
                        serialize=False,
                        to="billing.wallet",
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                ("address", models.CharField(blank=True, max_length=500)),
                ("tax_id", models.CharField(blank=True, max_length=100)),
                ("reference", models.CharField(blank=True, max_length=100)),
                ("emails", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            "DayTotal",
            [
                ("id", _id()),
                ("day", models.DateField()),
                ("dimension", models.CharField(max_length=70)),
                ("key", models.CharField(max_length=254)),
                ("amount", models.PositiveBigIntegerField()),
                ("wallet", _wallet("+")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("wallet", "dimension", "day", "key"), name="one_total_per_day"
                    )
                ]
            },
        ),
        migrations.RunSQL(
            [
                ADD_TO_DAY_TOTALS.format(usage="billing_usage"),
                TOTALS_FOLLOW_USAGE.format(day_totals=ADD_TO_DAY_TOTALS.format(usage="added")),
            ]
        ),
    ]
