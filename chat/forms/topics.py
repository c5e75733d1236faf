from django.core.exceptions import ValidationError

from chat.forms.base import PartialForm
from chat.models import Topic
from chat.stream.topics import check_name_is_unique, save_topic, validate_topic_name
from chat.utils.errors import InvalidRequestError


class TopicForm(PartialForm):
    class Meta:
        model = Topic
        fields = ["name", "agent", "workspace", "instructions", "guests", "archived"]

    def clean_name(self) -> str:
        try:
            name = validate_topic_name(self.cleaned_data["name"])
            check_name_is_unique(self.instance, name)
        except InvalidRequestError as error:
            raise ValidationError(str(error)) from error
        return name

    def store(self) -> Topic:
        topic: Topic = self.instance
        save_topic(topic)
        return topic
