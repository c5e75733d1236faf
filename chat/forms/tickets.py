from typing import Any

from chat.forms.base import PartialForm
from chat.models import Agent, WorkSettings
from chat.tickets.settings import update_work_settings


class WorkSettingsForm(PartialForm):
    class Meta:
        model = WorkSettings
        fields = [
            *("orchestrator", "orchestrator_model", "orchestrator_effort"),
            *("worker", "worker_model", "worker_effort", "max_workers", "prepare_command"),
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in ("orchestrator", "worker"):
            field: Any = self.fields[name]
            field.queryset = Agent.objects.filter_startable()

    def store(self) -> None:
        update_work_settings(**self.cleaned_data)
