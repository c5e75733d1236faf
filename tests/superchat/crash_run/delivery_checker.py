"""Scripts the model's replies, and compares them with the stored messages and the platforms' posts."""

import re
from collections import Counter

from tests.fakes.model import Disconnect, ScriptedFailure

PART_NAME_PATTERN = re.compile(r"m\d{5}part\d")
PADDING = " word" * 240  # Two padded paragraphs exceed every platform's message length limit.
CRASH_NOTICE = "Superchat went down"


class DeliveryChecker:
    def __init__(self, model, rng):
        self._model, self._random = model, rng
        self._expected_replies = {}  # By message text. None if the model fails permanently.
        self.stream = []

    def create_message(self, max_parts):
        text = f"m{len(self._expected_replies):05}"
        part_count = min(self._random.choice([1, 1, 1, 2, 3]), max_parts)
        reply = "\n\n".join(f"{text}part{index}{PADDING * (part_count > 1)}" for index in range(part_count))
        transient_errors = [ScriptedFailure(429), ScriptedFailure(504), ["a false start", Disconnect()]]
        random_value = self._random.random()
        if random_value < 0.03:
            self._model.on(text, ScriptedFailure(403, f"{text}part0"))
            reply = None
        elif random_value < 0.09:
            self._model.on(text, self._random.choice(transient_errors), reply)
        else:
            self._model.on(text, [reply[:4], self._random.random() * 0.1, reply[4:]])
        self._expected_replies[text] = reply
        return text

    def get_outcomes(self, place):
        ids = {message["id"] for message in self._get_user_messages(place)}
        return [message for message in self.stream if message.get("replyTo") in ids]

    def _get_user_messages(self, place):
        sent_texts = set(place.sent_texts)
        return [
            message for message in self.stream if message["role"] == "user" and message["text"] in sent_texts
        ]

    def check_stream(self, places):
        user_texts = [message["text"] for message in self.stream if message["role"] == "user"]
        assert sorted(user_texts) == list(self._expected_replies)
        assert len(self.stream) == 2 * len(user_texts)
        for place in places:
            messages, outcomes = self._get_user_messages(place), self.get_outcomes(place)
            assert [(message["text"], message["via"]) for message in messages] == [
                (text, place.type) for text in place.sent_texts
            ]
            assert [outcome["replyTo"] for outcome in outcomes] == [message["id"] for message in messages]
            for text, outcome in zip(place.sent_texts, outcomes, strict=True):
                if outcome["status"] == "done":
                    assert outcome["text"] == self._expected_replies[text]
                else:
                    is_scripted_failure = (
                        self._expected_replies[text] is None and f"{text}part0" in outcome["text"]
                    )
                    assert is_scripted_failure or CRASH_NOTICE in outcome["text"], outcome

    def compare_posts(self, place):
        """Return the missing parts' names, and the indexes of posts that duplicate the previous post."""
        missing_parts = [
            name for outcome in self.get_outcomes(place) for name in _find_part_names(outcome["text"])
        ]
        posts, duplicate_indexes = list(map(_find_part_names, place.posts)), []
        for index, names in enumerate(posts):
            if names == missing_parts[:1]:
                del missing_parts[0]
            else:
                assert index and names == posts[index - 1], (
                    f"{place.name}: {names} before {missing_parts[:1]}"
                )
                duplicate_indexes.append(index)
        return missing_parts, duplicate_indexes

    def check_posts(self, place):
        """Assert that every part was posted, and return the number of duplicates by cause."""
        missing_parts, duplicate_indexes = self.compare_posts(place)
        assert missing_parts == [], place.name
        assert not (duplicate_indexes and place.deduplicates), place.name
        causes, counts_at_kills = Counter(), list(place.post_counts_at_kills)
        for index in duplicate_indexes:
            if index - 1 in place.unconfirmed_sends:
                causes["repeated after a lost answer"] += 1
            else:
                # The in-flight part arrived just before or just after its sending process was killed.
                count_at_kill = next(
                    (post_count for post_count in counts_at_kills if index - post_count in (0, 1)), None
                )
                assert count_at_kill is not None, f"{place.name} repeats post {index} without a cause"
                counts_at_kills.remove(count_at_kill)
                causes["repeated after a kill"] += 1
        return causes


def _find_part_names(text):
    return [CRASH_NOTICE] if CRASH_NOTICE in text else PART_NAME_PATTERN.findall(text)
