from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.templatetags.static import static
from django.urls import include, path
from django.views.generic import RedirectView
from django.views.i18n import JavaScriptCatalog, set_language

from bridges.views import router as bridges_router
from chat.api.endpoints import build_api_urls
from superchat import __version__, views
from superchat.first_run import views as first_run

handler404 = views.handle_not_found
handler500 = views.handle_server_error

urlpatterns = [
    path("", include("chat.urls")),
    path("super-chat/api/", build_api_urls(__version__, [bridges_router])),
    path("admin/", admin.site.urls),
    path("healthz", views.check_health),
    path("favicon.ico", RedirectView.as_view(url=static("chat/icon.svg"))),
    path("sign-in/", views.SignInView.as_view(), name="login"),
    path("sign-out/", LogoutView.as_view(), name="logout"),
    path("language/", set_language, name="set_language"),
    path("first-run/<slug:token>/", first_run.create_owner, name="first-run"),
    path("set-up-agent/", first_run.choose_agent, name="setup-agent"),
    path("translations.js", JavaScriptCatalog.as_view(packages=["superchat"]), name="javascript-catalog"),
]
