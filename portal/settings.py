"""Django's settings. Whatever an operator may change is an environment variable: see docs/settings.md."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from hypervisor.protocol.errors import HostError
from hypervisor.protocol.outbound_proxy import OutboundProxy
from portal import environment as env
from portal import service_urls
from portal.celery import SWEEPS
from portal.installation import Installation, Problem

INSTALLATION = Installation.from_environment()

_PACKAGE = Path(__file__).resolve().parent
# The wheel carries templates and static files inside this package, and a checkout beside it.
ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

# Sandglass

PUBLIC_URL = env.origin(
    "SANDGLASS_PUBLIC_URL", INSTALLATION.remembered("public_url") or "http://127.0.0.1:8000"
)
SSH_PORT = env.whole("SANDGLASS_SSH_PORT", 2222, most=65535)
CURRENCY = env.text("SANDGLASS_CURRENCY", "USD").upper()
ALLOWANCE_MINUTES = env.whole("SANDGLASS_ALLOWANCE_MINUTES", 2000)
WELCOME_CREDIT = env.number("SANDGLASS_WELCOME_CREDIT", "1.00", most="1000000")
HOLD_SECONDS = env.whole("SANDGLASS_HOLD_SECONDS", 900, least=6, most=86400)
BILLING_CONTACT = env.text("SANDGLASS_BILLING_CONTACT")
PDF_FONT = env.text("SANDGLASS_PDF_FONT")
if PDF_FONT and not Path(PDF_FONT).is_file():
    raise Problem(f"SANDGLASS_PDF_FONT must name a TrueType or OpenType file, and {PDF_FONT} is not a file.")
STRIPE_SECRET_KEY = env.text("STRIPE_SECRET_KEY")
STRIPE_WEBHOOK_SECRET = env.text("STRIPE_WEBHOOK_SECRET")
STRIPE_API_BASE = env.text("STRIPE_API_BASE")
MAX_RUNNING_SANDBOXES = env.whole("SANDGLASS_MAX_RUNNING_SANDBOXES", 100)
MAX_CONCURRENT_COMMANDS = env.whole("SANDGLASS_MAX_CONCURRENT_COMMANDS", 256)
MAX_FROZEN_GIB = env.whole("SANDGLASS_MAX_FROZEN_GIB", 32, least=0)
MAX_DRIVE_GIB = env.whole("SANDGLASS_MAX_DRIVE_GIB", 1024, least=1, most=16 * 1024)
CPU_OVERCOMMIT = float(env.number("SANDGLASS_CPU_OVERCOMMIT", "4", least="0.1", most="1000"))
MEMORY_OVERCOMMIT = float(env.number("SANDGLASS_MEMORY_OVERCOMMIT", "1", least="0.1", most="1000"))
WARM_SANDBOXES = env.counts("SANDGLASS_WARM_SANDBOXES", 4, most=1000)
WARM_MEMORY_PERCENT = env.whole("SANDGLASS_WARM_MEMORY_PERCENT", 10, least=0, most=90)
MAX_IMAGE_GIB = env.whole("SANDGLASS_MAX_IMAGE_GIB", 40, least=1, most=1000)
BUILD_CACHE_GIB = env.whole("SANDGLASS_BUILD_CACHE_GIB", 20, least=0, most=100_000)
REQUESTS_PER_MINUTE = env.whole("SANDGLASS_REQUESTS_PER_MINUTE", 12000, least=6)
TASK_FILES_DAYS = env.whole("SANDGLASS_TASK_FILES_DAYS", 30, least=1, most=36500)
METRICS_TOKEN = env.text("SANDGLASS_METRICS_TOKEN")
GIT_INTERNAL = env.networks("SANDGLASS_GIT_INTERNAL")
WEBHOOKS_INTERNAL = env.networks("SANDGLASS_WEBHOOKS_INTERNAL")
REGISTRIES_INTERNAL = [*WEBHOOKS_INTERNAL, *env.networks("SANDGLASS_REGISTRIES_INTERNAL")]
ALLOW_LISTS = env.named_lists("SANDGLASS_ALLOW_LISTS")
PREVIEW_DOMAIN = env.preview_domain("SANDGLASS_PREVIEW_DOMAIN", PUBLIC_URL)
PREVIEW_SHARING = env.choice("SANDGLASS_PREVIEW_SHARING", "public", "links", "none")
try:
    OUTBOUND_PROXY = OutboundProxy.from_environment()
except HostError as error:
    raise Problem(error.message) from None

# Django

INSTALLED_APPS = [
    "portal",
    "sandboxes",
    "billing",
    "workspaces",
    "common",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "template_partials",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "portal.middleware.static_files.StaticFiles",
    "portal.middleware.request_log.RequestLog",
    "csp.middleware.CSPMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "portal.middleware.bodies.BodyLimits",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "workspaces.web.downloads.EndsWithAccess",
    "portal.middleware.errors.ErrorPages",
]

ROOT_URLCONF = "portal.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "common.forms.tags",
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "django.templatetags.tz",
                "portal.template_tags",
                "template_partials.templatetags.partials",
                "workspaces.audit.tags",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "workspaces.web.pages.navigation",
            ],
        },
    }
]

FORM_RENDERER = "common.forms.base.Renderer"

STATIC_URL = "/static/"
STATIC_ROOT = INSTALLATION.portal / "static"
STATICFILES_DIRS = [ASSETS / "static"]
MEDIA_ROOT = INSTALLATION.files
FILE_UPLOAD_PERMISSIONS = 0o600
STORAGES = {
    "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
    "staticfiles": {"BACKEND": "whitenoise.storage.CompressedManifestStaticFilesStorage"},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "hypervisor.protocol.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "portal.middleware.request_log": {"level": "INFO"}},
}

# PostgreSQL and Redis

_database = service_urls.database("DATABASE_URL", INSTALLATION.private_database_url)
if _pool_size := env.whole("SANDGLASS_DATABASE_POOL", 16, most=1000):
    # Attempts to connect grow ever rarer, so they are given up soon, and begun afresh by the next request.
    _pool = {"min_size": 1, "max_size": _pool_size, "timeout": 20, "reconnect_timeout": 3}
    _database["OPTIONS"]["pool"] = _pool
DATABASES = {"default": {**_database, "ENGINE": "portal.database", "CONN_MAX_AGE": 0}}

REDIS_URL = service_urls.redis_url("REDIS_URL", INSTALLATION.private_redis_url)
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": REDIS_URL,
        "OPTIONS": service_urls.REDIS_TIMEOUTS,
    }
}
# The channel layer blocks on a read for five seconds at a time, so it waits longer than the others.
_channels_redis = {**service_urls.REDIS_TIMEOUTS, "address": REDIS_URL, "socket_timeout": 30}
CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "channels_redis.core.RedisChannelLayer",
        "CONFIG": {"hosts": [_channels_redis], "expiry": 10},
    }
}

CELERY_BROKER_URL, CELERY_BROKER_USE_SSL, CELERY_BROKER_TRANSPORT_OPTIONS = service_urls.celery_broker(
    REDIS_URL
)
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
SWEEP_SECONDS = SWEEPS["sandboxes.sweeps.sweep"]
# Whatever waits on another machine stays out of the queue that renews leases.
SLOW_QUEUE = "slow"
CELERY_TASK_ROUTES = {
    task: {"queue": SLOW_QUEUE}
    for task in (
        "sandboxes.sweeps.end_command",
        "sandboxes.sweeps.finish_setup",
        "sandboxes.sweeps.finish_transition",
        "sandboxes.sweeps.start_queued",
        "sandboxes.sweeps.step_task",
        "sandboxes.sweeps.warn_terminals",
        "sandboxes.sweeps.email_expiry_warnings",
        "sandboxes.sweeps.forget_old_samples",
        "billing.sweeps.email_alerts",
        "billing.sweeps.email_closed_statements",
        "billing.sweeps.check_spending",
        "sandboxes.sweeps.erase_storage",
        "sandboxes.sweeps.run_image_job",
        "sandboxes.sweeps.clear_up_image_job",
        "sandboxes.sweeps.start_from_new_image",
        "sandboxes.sweeps.collect_images",
        "sandboxes.sweeps.collect_all_images",
        "sandboxes.sweeps.restore_images",
        "sandboxes.sweeps.forget_task_files",
        "workspaces.sweeps.deliver",
    )
}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

# Signing in

SECRET_KEY = INSTALLATION.secret_key
AUTH_USER_MODEL = "workspaces.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"

ACCOUNT_ADAPTER = "workspaces.login.allauth_adapters.AccountAdapter"
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_FORMS = {
    "change_password": "workspaces.login.forms.ChangePasswordForm",
    "reset_password_from_key": "workspaces.login.forms.ResetPasswordKeyForm",
    "set_password": "workspaces.login.forms.SetPasswordForm",
}
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None

MFA_ADAPTER = "workspaces.login.allauth_adapters.SecondFactorAdapter"
MFA_ALLOW_UNVERIFIED_EMAIL = True
MFA_FORMS = {"add_webauthn": "workspaces.login.forms.AddPasskeyForm"}
MFA_PASSKEY_LOGIN_ENABLED = True
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_TOTP_ISSUER = "Sandglass"
MFA_TOTP_TOLERANCE = 1

OPEN_SIGN_UP = env.flag("SANDGLASS_OPEN_SIGN_UP")
OIDC_URL = env.text("SANDGLASS_OIDC_URL").rstrip("/")
OIDC_NAME = env.text("SANDGLASS_OIDC_NAME", "single sign-on")
OIDC_TRUST_EMAIL = env.flag("SANDGLASS_OIDC_TRUST_EMAIL")
_provider = {
    "provider_id": "sso",
    "name": OIDC_NAME,
    "client_id": env.text("SANDGLASS_OIDC_CLIENT_ID"),
    "secret": env.text("SANDGLASS_OIDC_CLIENT_SECRET"),
    "settings": {"server_url": OIDC_URL, "oauth_pkce_enabled": True},
}
if OIDC_URL and not (OIDC_URL.startswith(("http://", "https://")) and _provider["client_id"]):
    raise Problem("SANDGLASS_OIDC_URL must be the provider's issuer URL, and needs SANDGLASS_OIDC_CLIENT_ID.")
SOCIALACCOUNT_ADAPTER = "workspaces.login.allauth_adapters.SingleSignOnAdapter"
SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider] if OIDC_URL else []}}

# Email

_mail, EMAIL_PORT = service_urls.mail_server("SANDGLASS_EMAIL_URL")
SENDS_EMAIL = bool(_mail.hostname)
EMAIL_BACKEND = f"django.core.mail.backends.{'smtp' if SENDS_EMAIL else 'dummy'}.EmailBackend"
EMAIL_HOST = _mail.hostname or ""
EMAIL_HOST_USER = unquote(_mail.username or "")
EMAIL_HOST_PASSWORD = unquote(_mail.password or "")
EMAIL_USE_SSL = _mail.scheme == "smtps"
EMAIL_USE_TLS = _mail.scheme == "smtp+tls"
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = env.text(
    "SANDGLASS_EMAIL_FROM", f"Sandglass <sandglass@{urlsplit(PUBLIC_URL).hostname}>"
)
if OPEN_SIGN_UP and not (SENDS_EMAIL or OIDC_URL):
    raise Problem(
        "SANDGLASS_OPEN_SIGN_UP needs SANDGLASS_EMAIL_URL or SANDGLASS_OIDC_URL, to prove addresses."
    )

# Browser security

_public = urlsplit(PUBLIC_URL)
_host = f"[{_public.hostname}]" if ":" in str(_public.hostname) else str(_public.hostname)
ALLOWED_HOSTS = [_host, "localhost", "127.0.0.1", "[::1]", *env.words("SANDGLASS_ALLOWED_HOSTS")]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
CSRF_FAILURE_VIEW = "portal.middleware.errors.stale_form"

# Browsers share cookies between ports, and two installations may run side by side.
_cookie_suffix = f"_{_public.port}" if _public.port else ""
# A preview on a neighbouring name cannot set a cookie that has this prefix.
_cookie_prefix = "__Host-" if _public.scheme == "https" and PREVIEW_DOMAIN else ""
SESSION_COOKIE_NAME = f"{_cookie_prefix}sandglass_session{_cookie_suffix}"
CSRF_COOKIE_NAME = f"{_cookie_prefix}sandglass_csrf{_cookie_suffix}"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

# The portal speaks no TLS itself, so an https address means that there is a proxy in front of it.
_is_secure = _public.scheme == "https"
TRUSTED_PROXIES = env.networks("SANDGLASS_TRUSTED_PROXIES", "127.0.0.1 ::1" if _is_secure else "")
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _is_secure
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if _is_secure else None
SECURE_REDIRECT_EXEMPT = ["^(healthz|readyz|metrics|previews/check)$"]
SECURE_SSL_HOST = _public.netloc
SECURE_HSTS_SECONDS = env.whole("SANDGLASS_HSTS_SECONDS", 365 * 86400) if _is_secure else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

DATA_UPLOAD_MAX_MEMORY_SIZE = FILE_UPLOAD_MAX_MEMORY_SIZE = 8 * 1024 * 1024

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        # xterm.js writes its colours and cell sizes into style elements.
        "style-src": ["'self'", "'unsafe-inline'"],
    }
}
