import pytest

from chat.tickets.request_parser import WorkerRequest, parse_worker_request


@pytest.mark.parametrize(
    ("text", "task", "model"),
    [
        ("use gpt-5 model to start a new worker for the login bug", "the login bug", "gpt-5"),
        ("Please use the a/b:7b model to launch a new worker to fix it.", "fix it.", "a/b:7b"),
        ('use "Claude Sonnet 4.5" model to start a new worker for docs', "docs", "Claude Sonnet 4.5"),
        ("use Claude Sonnet 4.5 model to start a new worker for docs", "docs", "Claude Sonnet 4.5"),
        ("use X@high model to start a new worker for docs", "docs", "X@high"),
        ("use 'X'@high model to start a new worker for docs", "docs", "X@high"),
        ("use X@high to start a new worker for docs", "docs", "X@high"),
        ("Using model X, start a new worker: docs", "docs", "X"),
        ("start a new worker with the X model to add tests", "add tests", "X"),
        ("start a new worker with model gpt-4.1: add tests", "add tests", "gpt-4.1"),
        ("use the default model to start a new worker for docs", "docs", ""),
        ("Can you start a new worker to fix the build?", "fix the build", ""),
        ("could you please open a ticket?", "", ""),
        ("open a ticket: the header overlaps\n\n    code", "the header overlaps\n\n    code", ""),
        ("Create a ticket for the flaky test", "the flaky test", ""),
        ("spin up another worker and have it bump Django", "bump Django", ""),
        ("START A NEW WORKER", "", ""),
        ("start a new worker\nfix it", "fix it", ""),
        (
            "start a new worker to add a field, and use the User model",
            "add a field, and use the User model",
            "",
        ),
        ("Login is broken. Start a new worker to fix it", "Login is broken. fix it", ""),
        ("用 X 模型启动一个新 worker 做登录页", "登录页", "X"),
        ("请用deepseek-v3模型启动一个新worker来修复登录", "修复登录", "deepseek-v3"),
        ("帮我用「Claude Sonnet」模型，开一个新的 worker 重构支付", "重构支付", "Claude Sonnet"),
        ("用 Claude Sonnet 4.5 模型启动一个新 worker 做文档", "文档", "Claude Sonnet 4.5"),
        ("用 X@high 模型启动一个新 worker 做一个登录页", "做一个登录页", "X@high"),
        ("启动一个新 worker，用 X 模型写测试", "写测试", "X"),
        ("用默认模型开个工单：升级依赖", "升级依赖", ""),
        ("开个工单修复页面", "修复页面", ""),
        ("开个工单 登录失败", "登录失败", ""),
        ("新建一个工单，首页太慢", "首页太慢", ""),
        ("能不能开个工单查一下日志？", "查一下日志", ""),
        ("登录坏了。开个工单修一下", "登录坏了。修一下", ""),
        ("开个工单吧", "", ""),
    ],
)
def test_an_explicit_request_is_parsed_into_task_and_model(text, task, model):
    assert parse_worker_request(text) == WorkerRequest(task, model)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "run the worker tests, and use the User model",
        "use the User model to create a new worker record",
        "create a new worker pool",
        "create a worker to consume the queue",
        "create a new worker that consumes the queue",
        "start a new worker.js file",
        "start a new worker-thread",
        "start a new worker on port 8000",
        "start the worker",
        "open a ticket in Jira",
        "don't start a new worker",
        "do not use X model to start a new worker for this",
        "how do I start a new worker?",
        "start a new worker?",
        "if it dies, start a new worker",
        "Sign in. Open a ticket. It crashes.",
        "`start a new worker for x`",
        "```\nstart a new worker for x\n```",
        "    start a new worker for x",
        "> start a new worker for x",
        '"start a new worker for x"',
        'It said "Failed. Start a new worker to go on" and quit',
        "The log says:\nStart a new worker to go on",
        "新建一个工单页面",
        "新建一个工单处理模块",
        "创建一个工单查询接口",
        "新建一个工单 API",
        "启动一个 worker 进程",
        "启动 worker",
        "创建一个 worker 处理邮件队列",
        "启动一个 worker 进程，用 User 模型",
        "不要启动一个新 worker",
        "怎么启动一个新 worker？",
        "他说“好。开个工单修一下”",
        "「开个工单：修复」是什么意思",
    ],
)
def test_other_text_is_not_a_worker_request(text):
    assert parse_worker_request(text) is None


@pytest.mark.parametrize("filler", ["please ", "use a ", "用", "用 a a a a。", "请", " ", ". ", "'", "“"])
def test_a_maximum_length_message_is_parsed_without_truncating_the_task(filler):
    long_text = (filler * 100_000)[:99_000] + "end"
    assert parse_worker_request(long_text) is None
    assert parse_worker_request(f"open a ticket: x{long_text}").task == f"x{long_text}"
