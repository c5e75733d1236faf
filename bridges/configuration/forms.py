"""The channel form, which validates input from both the admin and configuration files."""

from contextlib import suppress
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from django import forms
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _

from bridges.actions.duplicates import get_duplicate_error
from bridges.models import Channel
from bridges.registry import SPECS
from bridges.transport import SecretField, Settings, TransportSpec
from chat.models import UnreadableSecretError

if TYPE_CHECKING:
    _ModelForm = forms.ModelForm[Channel]
else:
    _ModelForm = forms.ModelForm


def get_field_name(spec: TransportSpec, setting: str) -> str:
    return f"{spec.name}-{setting}"


def get_clear_field_name(spec: TransportSpec, setting: str) -> str:
    return f"{spec.name}-{setting}-clear"


def build_transport_fields(spec: TransportSpec) -> dict[str, forms.Field]:
    """Return optional copies of the transport's fields, for display. `spec.form` does the validation."""
    fields: dict[str, forms.Field] = {}
    for setting, field in spec.form().fields.items():
        display_field = fields[get_field_name(spec, setting)] = deepcopy(field)
        display_field.required = False
        if isinstance(field, SecretField):
            fields[get_clear_field_name(spec, setting)] = forms.BooleanField(
                label=_("Remove the saved value"), required=False
            )
    return fields


class ChannelForm(_ModelForm):
    """Declares the fields of every transport, and validates only those of the selected transport.

    After validation, `settings` holds the argument for `save_channel`.
    """

    transport = forms.ChoiceField(
        label=_("Transport"),
        choices=[(name, spec.label) for name, spec in SPECS.items()],
        help_text=_(
            "Changing it later forgets the channel's senders and login, and cancels its unsent replies."
        ),
    )
    settings: Settings

    class Meta:
        model = Channel
        fields = [
            "public_id",
            "name",
            "transport",
            "enabled",
            "agent",
            "instructions",
            "private",
            "mirror",
            "is_default",
            "forward_tool_calls",
            "min_reply_chars",
            "language",
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._saved_secrets: dict[str, str] = {}
        if self.instance.pk:
            self._load_settings(self.instance)
        else:
            self.initial.setdefault("language", get_language())
        for spec in SPECS.values():
            for setting, field in spec.form().fields.items():
                if isinstance(field, SecretField):
                    self._configure_secret_field(spec, setting)

    def _load_settings(self, channel: Channel) -> None:
        spec = channel.spec
        self.initial.update({get_field_name(spec, name): value for name, value in channel.options.items()})
        with suppress(UnreadableSecretError):
            secrets = channel.decrypt_secrets()
            self._saved_secrets = {get_field_name(spec, name): value for name, value in secrets.items()}

    def _configure_secret_field(self, spec: TransportSpec, setting: str) -> None:
        if get_field_name(spec, setting) in self._saved_secrets:
            self.fields[get_field_name(spec, setting)].widget.attrs["placeholder"] = _(
                "Saved. Leave blank to keep."
            )
        else:
            self.fields[get_clear_field_name(spec, setting)].widget = forms.HiddenInput()

    def clean(self) -> dict[str, Any]:
        for name in _TRANSPORT_FIELDS:
            self.errors.pop(name, None)
        if spec := SPECS.get(self.cleaned_data.get("transport", "")):
            transport_form = spec.form(
                {setting: self._get_submitted_value(spec, setting) for setting in spec.form().fields}
            )
            for setting, errors in transport_form.errors.as_data().items():
                self.add_error(
                    get_field_name(spec, setting) if setting in transport_form.fields else None, errors
                )
            self.settings = transport_form.cleaned_data
            if not transport_form.errors:
                self._check_secret_addresses(spec, transport_form)
                self._check_duplicate(spec)
        return self.cleaned_data

    def _check_secret_addresses(self, spec: TransportSpec, transport_form: forms.Form) -> None:
        """Require a saved secret to be entered again when the value of its `address_setting` changes."""
        for setting, field in transport_form.fields.items():
            name = get_field_name(spec, setting)
            if not (isinstance(field, SecretField) and field.address_setting and name in self._saved_secrets):
                continue
            uses_saved_secret = self.settings[setting] and not (self[name].data or "").strip()
            if (
                uses_saved_secret
                and self.settings[field.address_setting] != self.instance.options[field.address_setting]
            ):
                self.add_error(name, _("The address has changed, so enter this again."))

    def _check_duplicate(self, spec: TransportSpec) -> None:
        other_channels = Channel.objects.exclude(pk=self.instance.pk)
        if self.cleaned_data.get("enabled") and (
            error := get_duplicate_error(spec, self.settings, other_channels)
        ):
            self.add_error(None, error)

    def _get_submitted_value(self, spec: TransportSpec, setting: str) -> Any:
        name = get_field_name(spec, setting)
        submitted_value = self[name].data
        if name in self._saved_secrets and not (submitted_value or "").strip():
            return "" if self[get_clear_field_name(spec, setting)].data else self._saved_secrets[name]
        return submitted_value


_TRANSPORT_FIELDS = {
    name: field for spec in SPECS.values() for name, field in build_transport_fields(spec).items()
}
# The admin's fieldsets accept only declared fields, and subclasses inherit only `declared_fields`.
ChannelForm.declared_fields.update(_TRANSPORT_FIELDS)
ChannelForm.base_fields.update(_TRANSPORT_FIELDS)
