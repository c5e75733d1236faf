from pathlib import Path
from urllib.parse import urlsplit

from django.utils.csp import CSP

from superchat import __version__
from superchat.conf import backends, environment

SUPERCHAT_VERSION = __version__
BASE_DIR = Path(__file__).resolve().parent.parent
# A wheel has the templates inside this package. A checkout has them at the repository root.
IS_INSTALLED = (BASE_DIR / "superchat" / "templates").is_dir()
HOME = environment.prepare_home()
SECRET_KEY = environment.get_secret_key(HOME)
DATABASES = {"default": backends.build_database_settings(HOME)}
IS_CLUSTERED = DATABASES["default"]["ENGINE"] == backends.POSTGRESQL_ENGINE
MACHINE_NAME = environment.get_machine_name()
MACHINE_ID = environment.get_machine_id(HOME, MACHINE_NAME)
REDIS_URL = backends.get_redis_url()
CHANNEL_LAYERS = {
    "relay": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
}

PUBLIC_URL = environment.get_public_url()
DISCORD_API_URL = environment.get_url_setting("SUPERCHAT_DISCORD_API_URL", "https://discord.com/api/v10")
ILINK_URL = environment.get_url_setting("SUPERCHAT_ILINK_URL", "https://ilinkai.weixin.qq.com")
FILEHELPER_URL = environment.get_url_setting("SUPERCHAT_FILEHELPER_URL", "https://login.wx.qq.com")

DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
CSRF_TRUSTED_ORIGINS = []
_public_url_parts = urlsplit(PUBLIC_URL)
if _public_url_parts.hostname:
    ALLOWED_HOSTS.append(
        f"[{_public_url_parts.hostname}]" if ":" in _public_url_parts.hostname else _public_url_parts.hostname
    )
    CSRF_TRUSTED_ORIGINS.append(f"{_public_url_parts.scheme}://{_public_url_parts.netloc}")
PATH_PREFIX = _public_url_parts.path
FORCE_SCRIPT_NAME = PATH_PREFIX or None
TRUSTED_PROXIES = environment.get_trusted_proxies(default="127.0.0.1 ::1" if PUBLIC_URL else "")
if _public_url_parts.scheme == "https":
    SECURE_HSTS_SECONDS = 30 * 24 * 3600
    SILENCED_SYSTEM_CHECKS = [
        "security.W008",  # The proxy redirects to HTTPS. The loopback address has no TLS to redirect to.
        "security.W005",  # HSTS for subdomains would affect other sites.
        "security.W021",  # So would HSTS preloading.
    ]

INSTALLED_APPS = [
    "superchat",
    "chat",
    "bridges",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    # Last, and synchronous, so that Django runs the whole chain with one thread switch.
    "superchat.access.middleware.require_owner",
]
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}
ROOT_URLCONF = "superchat.urls"
ASGI_APPLICATION = "superchat.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [] if IS_INSTALLED else [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

# Browsers share cookies across ports, so Django's usual names would clash with an app under development.
SESSION_COOKIE_NAME = "superchat_session"
CSRF_COOKIE_NAME = "superchat_csrf"
LANGUAGE_COOKIE_NAME = "superchat_language"
LANGUAGE_COOKIE_AGE = 365 * 24 * 3600
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = LANGUAGE_COOKIE_SECURE = _public_url_parts.scheme == "https"
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = LANGUAGE_COOKIE_PATH = f"{PATH_PREFIX}/"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"  # Its cookie would have no path.
CSRF_FAILURE_VIEW = "superchat.views.handle_csrf_failure"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "panel"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LOCALE_PATHS = [BASE_DIR / "superchat" / "locale"]  # One catalog for all three apps.
TIME_ZONE = environment.get_local_time_zone()
STATIC_URL = f"{PATH_PREFIX}/static/"
MEDIA_ROOT = HOME / "files"
STORAGES = {
    "default": backends.build_storage_settings(),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "line": {
            "class": "chat.runtime.logs.MaskingFormatter",
            "format": "{asctime} {levelname} {message}",
            "style": "{",
            "datefmt": "%H:%M:%S",
        }
    },
    "filters": {
        "storage_errors": {
            "()": "django.utils.log.CallbackFilter",
            "callback": "ext://chat.runtime.storage_errors.strip_storage_traceback",
        }
    },
    "handlers": {
        "console": {"class": "logging.StreamHandler", "formatter": "line", "filters": ["storage_errors"]}
    },
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        # These loggers repeat a connection error every second. Superchat logs it once.
        "channels_redis": {"level": "CRITICAL"},
        "psycopg": {"level": "ERROR"},
        "superchat": {"level": "INFO"},
        "chat": {"level": "INFO"},
        "bridges": {"level": "INFO"},
    },
}
