import uuid

import django.db.models.deletion
from django.db import migrations, models

import billing.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("allowance", "Allowance"), ("prepaid", "Prepaid")], max_length=16
                    ),
                ),
                ("amount", models.PositiveBigIntegerField()),
                ("description", models.CharField(max_length=500)),
                ("created_at", models.DateTimeField(default=billing.clock.now)),
                ("expires_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Hold",
            fields=[
                ("subject_id", models.UUIDField(db_index=True)),
                ("subject_name", models.CharField(max_length=63)),
                ("creator_email", models.CharField(max_length=254)),
                ("labels", models.JSONField(default=dict)),
                ("token_id", models.UUIDField(null=True)),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=billing.clock.now)),
                ("size", models.CharField(max_length=63)),
                ("multiplier", models.DecimalField(decimal_places=4, max_digits=9)),
                ("nanos_per_hour", models.PositiveBigIntegerField()),
                ("minimum_seconds", models.PositiveIntegerField()),
                ("increment_seconds", models.PositiveIntegerField()),
                ("started_at", models.DateTimeField(null=True)),
                ("covered_seconds", models.PositiveIntegerField(default=0)),
                (
                    "short",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("credit", "the workspace's credit"),
                            ("budget", "the workspace's monthly budget"),
                            ("token", "the spend cap of the token that started it"),
                        ],
                        max_length=16,
                    ),
                ),
                ("billed_seconds", models.PositiveIntegerField(default=0)),
                ("charged", models.PositiveBigIntegerField(default=0)),
                ("closed_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Wallet",
            fields=[
                (
                    "workspace",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="workspaces.workspace",
                    ),
                ),
                ("allowance_minutes", models.PositiveIntegerField()),
                ("due_at", models.DateTimeField(db_index=True)),
                ("open_month", models.DateField()),
                ("monthly_budget", models.PositiveBigIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Account",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("issued", "Issued"),
                            ("credit", "Credit"),
                            ("held", "Held"),
                            ("spent", "Spent"),
                            ("expired", "Expired"),
                            ("returned", "Returned"),
                            ("arrears", "Arrears"),
                        ],
                        max_length=16,
                    ),
                ),
                ("balance", models.BigIntegerField(default=0)),
                (
                    "grant",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="accounts",
                        to="billing.grant",
                    ),
                ),
                (
                    "hold",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="accounts",
                        to="billing.hold",
                    ),
                ),
                (
                    "wallet",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="accounts",
                        to="billing.wallet",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PriceList",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("starts_at", models.DateTimeField(unique=True)),
                ("nanos_per_minute", models.PositiveBigIntegerField(help_text="The base rate, at 1×.")),
                ("minimum_seconds", models.PositiveIntegerField(default=0)),
                ("increment_seconds", models.PositiveIntegerField(default=1)),
                ("persistent_increment_seconds", models.PositiveIntegerField(default=3600)),
                ("storage_nanos", models.PositiveBigIntegerField(default=50000000)),
                ("reads_nanos", models.PositiveBigIntegerField(default=1500000)),
                ("writes_nanos", models.PositiveBigIntegerField(default=4000000)),
                ("storage_included", models.PositiveIntegerField(default=0)),
                ("reads_included", models.PositiveIntegerField(default=0)),
                ("writes_included", models.PositiveIntegerField(default=0)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("increment_seconds__gte", 1), ("persistent_increment_seconds__gte", 1)
                        ),
                        name="increment_is_positive",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("subject_id", models.UUIDField(db_index=True)),
                ("subject_name", models.CharField(max_length=63)),
                ("creator_email", models.CharField(max_length=254)),
                ("labels", models.JSONField(default=dict)),
                ("token_id", models.UUIDField(null=True)),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("subject_kind", models.CharField(max_length=16)),
                ("month", models.DateField()),
                (
                    "meter",
                    models.CharField(
                        choices=[
                            ("storage", "Storage"),
                            ("reads", "Drive reads"),
                            ("writes", "Drive writes"),
                        ],
                        max_length=16,
                    ),
                ),
                ("nanos_per_unit", models.PositiveBigIntegerField()),
                ("unit", models.PositiveBigIntegerField()),
                ("quantity", models.DecimalField(decimal_places=0, default=0, max_digits=30)),
                ("included", models.DecimalField(decimal_places=0, default=0, max_digits=30)),
                ("charged", models.PositiveBigIntegerField(default=0)),
                (
                    "wallet",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tallies",
                        to="billing.wallet",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Storage",
            fields=[
                ("subject_id", models.UUIDField(db_index=True)),
                ("subject_name", models.CharField(max_length=63)),
                ("creator_email", models.CharField(max_length=254)),
                ("labels", models.JSONField(default=dict)),
                ("token_id", models.UUIDField(null=True)),
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("subject_kind", models.CharField(max_length=16)),
                ("bytes", models.PositiveBigIntegerField(default=0)),
                ("charged_until", models.DateTimeField(db_index=True)),
                ("counted_until", models.DateTimeField()),
                ("byte_seconds", models.DecimalField(decimal_places=0, default=0, max_digits=30)),
                (
                    "wallet",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="storage",
                        to="billing.wallet",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Statement",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("month", models.DateField()),
                ("created_at", models.DateTimeField(default=billing.clock.now)),
                ("opening", models.BigIntegerField()),
                ("closing", models.BigIntegerField()),
                ("document", models.JSONField()),
                (
                    "wallet",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="statements",
                        to="billing.wallet",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Posting",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("grant", "Grant"),
                            ("hold", "Hold"),
                            ("charge", "Charge"),
                            ("release", "Release"),
                            ("expiry", "Expiry"),
                            ("refund", "Refund"),
                            ("adjustment", "Adjustment"),
                            ("repayment", "Repayment"),
                        ],
                        max_length=16,
                    ),
                ),
                ("amount", models.PositiveBigIntegerField(help_text="How much it moves in all.")),
                ("description", models.CharField(max_length=500)),
                ("author", models.CharField(blank=True, max_length=254)),
                ("month", models.DateField(help_text="The statement that it is on.")),
                ("created_at", models.DateTimeField(default=billing.clock.now)),
                (
                    "wallet",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="postings",
                        to="billing.wallet",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Payment",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("amount", models.PositiveBigIntegerField()),
                ("author", models.CharField(max_length=254)),
                ("created_at", models.DateTimeField(default=billing.clock.now)),
                ("session_id", models.CharField(blank=True, max_length=255)),
                ("intent_id", models.CharField(blank=True, db_index=True, max_length=255)),
                (
                    "wallet",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="payments",
                        to="billing.wallet",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="hold",
            name="wallet",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="holds", to="billing.wallet"
            ),
        ),
        migrations.AddField(
            model_name="grant",
            name="wallet",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="grants", to="billing.wallet"
            ),
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=100)),
                ("message", models.CharField(max_length=500)),
                ("created_at", models.DateTimeField(default=billing.clock.now)),
                ("emailed_at", models.DateTimeField(null=True)),
                (
                    "wallet",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="alerts",
                        to="billing.wallet",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("amount", models.BigIntegerField()),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="entries",
                        to="billing.account",
                    ),
                ),
                (
                    "posting",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="entries",
                        to="billing.posting",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("amount", 0), _negated=True), name="entry_moves_something"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SizePrice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("size", models.CharField(max_length=63)),
                ("multiplier", models.DecimalField(decimal_places=4, max_digits=9)),
                (
                    "price_list",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sizes",
                        to="billing.pricelist",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("price_list", "size"), name="one_price_per_size")
                ],
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=billing.clock.now)),
                ("started_at", models.DateTimeField()),
                ("day", models.DateField()),
                ("late", models.BooleanField(default=False)),
                ("seconds", models.PositiveIntegerField()),
                ("quantity", models.DecimalField(decimal_places=12, max_digits=24, null=True)),
                ("amount", models.PositiveBigIntegerField()),
                (
                    "hold",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="usage",
                        to="billing.hold",
                    ),
                ),
                (
                    "posting",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.PROTECT, to="billing.posting"
                    ),
                ),
                (
                    "tally",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="usage",
                        to="billing.tally",
                    ),
                ),
                (
                    "wallet",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="usage",
                        to="billing.wallet",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["wallet", "day", "id"], name="usage_by_day"),
                    models.Index(fields=["wallet", "-created_at"], name="usage_by_time"),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("hold", None), ("tally", None), _connector="XOR"),
                        name="usage_has_one_source",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Total",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("month", models.DateField()),
                (
                    "dimension",
                    models.CharField(
                        choices=[
                            ("day", "Day"),
                            ("line", "Line"),
                            ("meter", "Meter"),
                            ("sandbox", "Sandbox"),
                            ("size", "Size"),
                            ("person", "Person"),
                            ("label", "Label"),
                            ("token", "Token"),
                        ],
                        max_length=16,
                    ),
                ),
                ("key", models.CharField(max_length=254)),
                ("name", models.CharField(max_length=254)),
                ("seconds", models.PositiveBigIntegerField()),
                ("quantity", models.DecimalField(decimal_places=12, max_digits=24)),
                ("amount", models.PositiveBigIntegerField()),
                (
                    "wallet",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="billing.wallet",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["wallet", "month", "dimension", "-amount", "key"], name="totals_by_amount"
                    ),
                    models.Index(
                        condition=models.Q(("dimension", "token")), fields=["key"], name="totals_of_tokens"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("wallet", "month", "dimension", "key"), name="one_total_per_key"
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="tally",
            index=models.Index(fields=["wallet", "month", "meter"], name="tallies_by_month"),
        ),
        migrations.AddConstraint(
            model_name="statement",
            constraint=models.UniqueConstraint(fields=("wallet", "month"), name="one_statement_per_month"),
        ),
        migrations.AddIndex(
            model_name="posting",
            index=models.Index(fields=["wallet", "-created_at"], name="postings_by_time"),
        ),
        migrations.AddIndex(
            model_name="posting",
            index=models.Index(
                condition=models.Q(("key__startswith", "operator:")),
                fields=["-created_at"],
                name="postings_of_operators",
            ),
        ),
        migrations.AddIndex(
            model_name="posting",
            index=models.Index(
                condition=models.Q(("kind__in", ("grant", "expiry", "refund", "adjustment"))),
                fields=["wallet", "month"],
                name="postings_on_statements",
            ),
        ),
        migrations.AddConstraint(
            model_name="posting",
            constraint=models.UniqueConstraint(fields=("wallet", "key"), name="one_posting_per_key"),
        ),
        migrations.AddIndex(
            model_name="hold",
            index=models.Index(condition=models.Q(("closed_at", None)), fields=["wallet"], name="open_holds"),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(fields=("wallet", "key"), name="one_alert_per_key"),
        ),
        migrations.AddIndex(
            model_name="account",
            index=models.Index(
                condition=models.Q(("balance__gt", 0)), fields=["wallet", "kind"], name="accounts_in_funds"
            ),
        ),
        migrations.AddConstraint(
            model_name="account",
            constraint=models.CheckConstraint(
                condition=models.Q(("balance__gte", 0), ("kind__in", ["issued", "arrears"]), _connector="OR"),
                name="no_overdraft",
            ),
        ),
        migrations.AddConstraint(
            model_name="account",
            constraint=models.UniqueConstraint(
                fields=("wallet", "kind", "grant", "hold"),
                name="one_account_per_purpose",
                nulls_distinct=False,
            ),
        ),
    ]
