from collections.abc import Mapping
from typing import Any, Self

from django import forms
from django.db import models


class PartialForm(forms.ModelForm):  # type: ignore[type-arg]
    @classmethod
    def bind_partial(cls, instance: models.Model | None, values: Mapping[str, Any]) -> Self:
        """Return a form bound to `values`. Omitted fields keep their initial values."""
        unbound_form = cls(instance=instance)
        return cls(
            {name: unbound_form[name].initial for name in unbound_form.fields} | dict(values),
            instance=instance,
        )
