"""Parsing explicit requests for a new worker. Ambiguous messages are left to the orchestrator."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# The request phrase is near the start, and the limit bounds the cost of a long message.
MAX_SCANNED_CHARACTERS = 1_000
MODEL_NAME_STOPWORDS = {
    "the",
    "a",
    "an",
    "this",
    "that",
    "default",
    "new",
    "current",
    "same",
    "worker",
    "model",
} | {*("默认", "这个", "该", "此", "当前", "新", "同样", "同一个")}


@dataclass(frozen=True)
class WorkerRequest:
    task: str  # The text without the request phrase. May be empty.
    model_name: str = ""


_QUOTE_CHARACTERS = "\"'`“”‘’「」『』"
_QUOTED_NAME_PATTERN = rf"[{_QUOTE_CHARACTERS}][^{_QUOTE_CHARACTERS}\n]{{1,200}}+[{_QUOTE_CHARACTERS}]"
_EFFORT_PATTERN = r"(?:@[a-z]++)?"


def _build_english_model_pattern(group: str) -> str:
    word = r"(?!(?:model|to|for|and)\s)[a-z0-9][\w./@:+-]*+"
    return rf"""(?:the\s++)?+ (?:
        model\s++ (?P<{group}_named> {_QUOTED_NAME_PATTERN}{_EFFORT_PATTERN} | {word} (?<![.:])
                                   | [\w./@:+-]{{1,200}}(?=[.:]) )
      | (?P<{group}> {_QUOTED_NAME_PATTERN}{_EFFORT_PATTERN} | {word} (?:[ ]{word}){{0,4}} ) \s++ model\b
      | (?P<{group}_with_effort> [\w./:+-]++@[a-z]++ ) )"""


def _build_chinese_model_pattern(group: str) -> str:
    name = (
        rf"{_QUOTED_NAME_PATTERN}{_EFFORT_PATTERN} | "
        rf"[^\s{_QUOTE_CHARACTERS}，,。;；：!！?？]{{1,200}}? (?:[ ][\w.@-]++){{0,4}}?"
    )
    return rf"使?用 \s*+ (?P<{group}> {name} ) \s*+ 的?模型"


_ENGLISH_REQUEST_PATTERN = re.compile(
    rf"""
    (?: (?: please | pls | kindly | now | ok(?:ay)? | hey | hi | also | just | let['’]s | go\ ahead\ and
          | (?P<question> (?:can|could|would|will)\ you )
          | i(?:\ want|\ need|\ would\ like|['’]d\ like)\ you\ to ) [\s,]++ )*+
    (?: (?:use|using|with) \s++ {_build_english_model_pattern("before")} [\s,]++
        (?:(?:to|and|please)\s++)?+ )?
    (?: (?: start | spawn | launch | open | spin\ up | kick\ off
          | (?:create|file|raise) (?=(?:\s++\w++){{1,2}}\s++ticket)
          | (?:create|run) (?=\s++(?:a\s++)?new\s) ) \s++
        (?: (?:a|one|another) \s++ (?:(?:new|separate|fresh|parallel|more)\s++)? | new\s++ ) )
    (?:worker|ticket)
    (?: ,?\s++ (?:with|using|on) \s++ {_build_english_model_pattern("after")} )?
    (?: ,?[ ]++please\b )?
    (?: [,:]?\s++ (?: to | for | about | and (?:\s++(?:have|let)\s++it)? ) (?: :?\s++ | :?\Z )
      | [ ]*+ (?: [:：] | [,.;!](?=\s|\Z) | (?<=[ ])-++(?=\s) | [—–] | \r?\n | \Z )
      | (?(question) \?(?=\s|\Z) | (?!) ) )
    """,
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)

# Chinese has no spaces, so only a verb shows that 工单 is not the start of a longer noun.
_CHINESE_VERB_PATTERN = """做|处理|修|改|写|查|看|跑|把|将|给|为|帮|加|删|补|找
    |实现|完成|解决|检查|调查|排查|调研|研究
    |重构|优化|升级|更新|添加|增加|新增|移除|清理|整理|翻译|测试|分析|审查|编写|开发|迁移|运行|执行|部署|跟进"""
_CHINESE_REQUEST_PATTERN = re.compile(
    rf"""
    (?: (?: 请 | 麻烦 | 你 | 您 | 帮我 | 帮忙 | 给我 | 替我 | 再 | 现在 | 另外 | 那就? | 好的 | 直接
          | (?P<question> 能不能 | 可不可以 | 能否 | 可以 | 能 ) ) [\s，,]*+ )*+
    (?: {_build_chinese_model_pattern("before")} [\s，,]*+ (?:来|去|帮我|给我|再)*+ )?
    (?! (?:启动|开启|拉起|[开起]) \s*+ worker | 创?建 (?:一?个)?+ \s*+ worker )  # An existing one, or code.
    (?: 启动 | 开启 | 新开 | 另开 | 新起 | 拉起 | (?P<build>新建|创建|建) | 开 | 起 | 派 | 拉 ) \s*+
    (?:一?[个张])?+ \s*+ (?:(?:新|单独|独立)的?)?+ \s*+
    (?: worker | ticket | 工作单元 | 工单 )
    (?(build) (?! \s*+ .. (?:页面?|界面|模块|系统|流程|接口|功能|组件|服务|脚本|用例|函数|[类器表])
                  (?:[\s，,。]|\Z) ) )
    (?: [\s，,]*+ {_build_chinese_model_pattern("after")} )?
    (?: [ ]*+ 吧?+ (?: [：:，,。；;！!—] | \r?\n | \Z ) \s*+ (?:让它|让他)?
      | \s*+ (?: 来 (?![源自]) | 去 (?!重) | 让它 | 负责 (?!人) ) (?:做(?!一?个))?
      | \s*+ 做 (?!一?个)
      | \s*+ (?= {_CHINESE_VERB_PATTERN} )
      | (?(build) (?!) | (?<=工单) [ ]++ )
      | (?(question) \s*+ 吗?[？?]?\Z | (?!) ) )
    """,
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_SENTENCE_END_PATTERN = re.compile(r"(?<!\.\w)[.!?][ ]++|[。！？][ ]*+")
_QUOTATION_PATTERN = re.compile(
    r"""`[^`]++`|"[^"]*+"|“[^“”]*+”|「[^「」]*+」|『[^『』]*+』|‘[^‘’]*+’|(?<!\w)'[^']*+'"""
)
_OPENING_QUOTE_PATTERN = re.compile(r"""[`"“「『‘]|(?<!\w)'|^(?:>|~~~)""")


def parse_worker_request(text: str) -> WorkerRequest | None:
    if text.lstrip("\r\n").startswith(("    ", "\t")):  # Indented code.
        return None
    text = text.strip()
    for start in _find_sentence_starts(text):
        scanned_text = text[start : start + MAX_SCANNED_CHARACTERS]
        if not (
            request_match := _ENGLISH_REQUEST_PATTERN.match(scanned_text)
            or _CHINESE_REQUEST_PATTERN.match(scanned_text)
        ):
            continue
        task = text[start + request_match.end() :].strip()
        if request_match["question"]:
            task = task.removesuffix("?").removesuffix("？").removesuffix("好吗").removesuffix("吗")
        # After other sentences, a bare "Open a ticket." is more likely a step in a description.
        if start and not (task and request_match[0].rstrip()[-1] not in ".。"):
            continue
        return WorkerRequest(text[:start] + task.rstrip("，, "), _extract_model_name(request_match))
    return None


def _find_sentence_starts(text: str) -> Iterator[int]:
    """Scan only the first line, since later lines are often pasted text, and skip quotations."""
    yield 0
    line = text[:MAX_SCANNED_CHARACTERS].partition("\n")[0]
    line = _QUOTATION_PATTERN.sub(lambda quotation: "_" * len(quotation[0]), line)
    for end in _SENTENCE_END_PATTERN.finditer(_OPENING_QUOTE_PATTERN.split(line, maxsplit=1)[0]):
        yield end.end()


def _extract_model_name(request_match: re.Match[str]) -> str:
    for group, name in request_match.groupdict().items():
        if name and group.startswith(("before", "after")):
            name = re.sub(f"[{_QUOTE_CHARACTERS}]", "", name).strip()
            return "" if name.casefold() in MODEL_NAME_STOPWORDS else name
    return ""
