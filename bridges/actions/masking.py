from chat.runtime.masking import get_masker
from chat.utils.text import sanitize_text


def mask_reason(reason: str) -> str:
    """Mask secrets in `reason` and sanitize it, since it may quote a platform. Reads the database."""
    return reason and sanitize_text(get_masker().mask(reason))
