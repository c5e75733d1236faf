from django.urls import path
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.generic import TemplateView

from chat.utils import limits

panel_view = TemplateView.as_view(
    template_name="chat/panel.html",
    extra_context={"max_files": limits.MAX_FILES, "file_bytes": limits.MAX_FILE_BYTES},
)

urlpatterns = [
    path("", ensure_csrf_cookie(panel_view), name="panel"),
]
