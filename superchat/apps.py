from django.apps import AppConfig
from django.db.models.signals import pre_migrate
from django.utils.translation import gettext_lazy as _

lazy from superchat.home.upgrades import back_up_before_migration


class SuperchatConfig(AppConfig):
    name = "superchat"
    verbose_name = _("Access")

    def ready(self) -> None:
        pre_migrate.connect(back_up_before_migration, sender=self)
