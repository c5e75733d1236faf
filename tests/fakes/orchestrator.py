import json

from tests.fakes.model import FakeModel


class FakeOrchestrator(FakeModel):
    def script_decision(self, text, action, reason="Because.", **extra_fields):
        self.script_reply(text, json.dumps({"action": action, "reason": reason, **extra_fields}))

    def script_reply(self, text, *steps):
        self.on(f'"text": "{text}"}}}}', *steps)  # The new message ends the JSON prompt.

    @property
    def assessment_prompts(self):
        return [json.loads(prompt) for prompt in self.prompts]
