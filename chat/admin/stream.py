from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from chat.admin.base import ActionAdmin, ReadOnlyMixin
from chat.admin.large_tables import LargeTableAdmin
from chat.forms.topics import TopicForm
from chat.models import Approval, Attachment, Message, Topic
from chat.stream.messages import delete_message, set_tags, update_message_text
from chat.stream.topics import delete_topic, validate_tag_names
from chat.utils import limits
from chat.utils.errors import InvalidRequestError


@admin.register(Topic)
class TopicAdmin(ActionAdmin):
    form = TopicForm
    list_display = ["name", "message_count", "agent", "workspace", "guests", "updated_at"]
    list_filter = ["agent", "archived"]
    list_select_related = ["agent"]
    search_fields = ["name", "instructions"]
    ordering = ["-updated_at"]

    def delete_model(self, request: HttpRequest, obj: Topic) -> None:
        delete_topic(obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        lines = [
            _("%(topic)s (its %(count)d messages stay)") % {"topic": topic, "count": topic.message_count}
            for topic in objs
        ]
        return lines, {Topic._meta.verbose_name_plural: len(lines)}, set(), []


class MessageForm(forms.ModelForm):  # type: ignore[type-arg]
    text = forms.CharField(
        label=_("Text"),
        strip=False,
        required=False,
        widget=forms.Textarea(attrs={"class": "vLargeTextField"}),
        help_text=_("An edit changes the stream only. It is not sent to a channel, and starts no turn."),
    )
    tag_names = forms.CharField(
        label=_("Tags"),
        required=False,
        widget=forms.Textarea(attrs={"rows": 3}),
        help_text=_("One name a line, in order. A new name makes a topic."),
    )

    class Meta:
        model = Message
        fields = ["text"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["tag_names"] = "\n".join(topic.name for topic in self.instance.get_topics())

    def clean_text(self) -> str:
        saved_text: str = self.initial["text"]
        text = _normalize_newlines(self.cleaned_data["text"])
        if text == _normalize_newlines(saved_text):
            return saved_text
        if Approval.objects.filter(message=self.instance, state=Approval.State.PENDING).exists():
            raise ValidationError(_("An approval cannot be edited while it waits for an answer."))
        if len(text) > max(len(saved_text), limits.MAX_MESSAGE_CHARACTERS):
            raise ValidationError(limits.describe_message_limit())
        return text

    def clean_tag_names(self) -> list[str]:
        try:
            return validate_tag_names(filter(str.strip, self.cleaned_data["tag_names"].splitlines()))
        except InvalidRequestError as error:
            raise ValidationError(str(error)) from error

    def store(self) -> None:
        if self.cleaned_data["text"] != self.initial["text"]:
            update_message_text(self.instance, self.cleaned_data["text"])
        set_tags(self.instance, self.cleaned_data["tag_names"])


def _normalize_newlines(text: str) -> str:
    """A browser submits every line break as CR LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


class AttachmentInline(ReadOnlyMixin, admin.TabularInline):  # type: ignore[type-arg]
    model = Attachment
    fields = ["name", "size"]


@admin.register(Message)
class MessageAdmin(ActionAdmin, LargeTableAdmin):
    message_field = "pk"
    form = MessageForm
    list_display = ["__str__", "role", "sender_name", "place", "tag_list", "at"]
    list_filter = ["role", "kind", "place", "tags__topic"]
    list_select_related = ["place"]
    sortable_by = ()
    readonly_fields = ["public_id", "role", "kind", "sender_name", "place", "at", "reply_to", "quote"]
    fields = ["text", "tag_names", *readonly_fields]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Message]:
        messages = super().get_queryset(request).prefetch_related("tags__topic")
        # This condition lets the database use the partial index.
        return messages.filter(kind__gt="") if request.GET.get("kind__exact") else messages

    def get_inlines(self, request: HttpRequest, obj: Message | None) -> list[Any]:
        return [AttachmentInline] if obj and obj.has_files else []

    @admin.display(description=_("tags"))
    def tag_list(self, message: Message) -> str:
        return ", ".join(map(str, message.tags.all()))

    def has_add_permission(self, request: HttpRequest) -> bool:
        """Messages come from the panel, the API and channels."""
        return False

    def delete_model(self, request: HttpRequest, obj: Message) -> None:
        delete_message(obj.pk)
