"""Renders replies for WeChat, as plain text unless the transport passes its own renderer."""

from collections.abc import Sequence
from dataclasses import replace

from bridges.rendering import PlainTextRenderer
from bridges.splitting import TextBlock, split_blocks


def render_markdown(
    markdown: str, tags: Sequence[str], limit: int = 1800, renderer: PlainTextRenderer | None = None
) -> list[str]:
    """Return messages of at most `limit` UTF-16 units. The first message starts with `tags`."""
    renderer = renderer or PlainTextRenderer()
    blocks = renderer.render_blocks(markdown)
    if tags and blocks:
        label, first_block = renderer.render_text(f"「{'、'.join(tags)}」"), blocks[0]
        if first_block.is_verbatim:
            blocks[:1] = [
                TextBlock(label),
                replace(first_block, separator="\n\n" if first_block.prefix else "\n"),
            ]
        else:
            blocks[0] = replace(first_block, text=label + first_block.text)
    return split_blocks(blocks, limit)
