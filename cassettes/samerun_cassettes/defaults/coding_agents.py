"""What Claude Code, Codex and Gemini CLI make up on each run, say of the machine, and send on the side.

Seen in Claude Code 2.1.358, Codex 0.177.3 and Gemini CLI 0.72.0. A model call is known by its user agent and path,
since any gateway may serve it. Each pattern is tied to the words that the agent puts around the value.
"""

from samerun_cassettes.defaults.table import AgentCall

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DATE = r"\d{4}-\d\d-\d\d"

# What `ls -la` says that no workspace can bring back: the folder above, and each file's links and owner.
FOLDER_ABOVE = r"dr[-rwxsStT]{8}[ .+@][^\n\\]{1,120} \.\.(?![^\n\\\"])"
LINKS_AND_OWNER = r"(?<=[-dl]r[-rwxsStT]{8}[ .+@]) *\d+ +[\w.-]+ +[\w.-]+ *(?= \d)"
_LISTING = (r"(?<=total )\d+(?=\n[-dl]r[-rwxsStT]{8})", FOLDER_ABOVE, LINKS_AND_OWNER)

_CLAUDE = r"claude-(?:cli|code)/"
_CLAUDE_CODE = (
    AgentCall(
        _CLAUDE,
        "*",
        r".*(?:/v1/messages(?:/count_tokens)?|/invoke(?:-with-response-stream)?|:streamRawPredict|:rawPredict)",
        ignore=("$.metadata.user_id",),
        ignore_headers=(
            "x-claude-code-session-id",
            "x-claude-code-agent-id",
            "x-claude-code-parent-agent-id",
            "x-claude-code-prompt-id",
            "x-claude-code-prev-tool-durations",
        ),
        mask=(
            rf"(?<=Today's date is ){_DATE}(?=\.(?:\n|\Z))",
            r"(?<=; cch=)[0-9a-f]{5}(?=;)",  # these two are in its billing line, toward Anthropic's own host
            rf"(?<=; cc_prompt_id=){_UUID}(?=;)",
            r"(?<=\n - Shell: )[^\n]+(?=\n - OS Version: )",
            r"(?<=\n - OS Version: )[^\n]+",
            r"\n\n(?:Git user: [^\n]+\n\n)?(?=Status:\n)",  # a fresh home has no such line
            r"(?<=<duration_ms>)\d+(?=</duration_ms></usage>)",
            *_LISTING,
        ),
        bind_text=(
            rf"(?<=/){_UUID}(?=/(?:tool-results|tasks)/)",  # the session's folder
            r"(?<=/)claude-\d+(?=/-)",  # its temporary folder, which is named for the user
            r"(?<=/tool-results/)b[0-9a-z]{8}(?=\.txt)",  # long output
            r"(?<=running in background with ID: )b[0-9a-z]{8}",
            r"(?<=agentId: )a[0-9a-f]{16}",
        ),
    ),
    AgentCall(_CLAUDE, "api.anthropic.com", r"/api/.*", side="optional"),
    AgentCall(_CLAUDE, "api.anthropic.com", r"/api/eval/[\w-]+", ignore=("$.attributes",)),  # feature flags
    # Its events go out under the name of its runtime.
    AgentCall(rf"{_CLAUDE}|Bun/", "api.anthropic.com", r"/api/event_logging/.*", side="skip"),
)

_CODEX = r"codex[_-](?:exec|cli_rs|tui|vscode|sdk_ts)/"
_CODEX_CLI = (
    AgentCall(
        _CODEX,
        "*",
        r".*/responses(?:/compact)?",
        ignore=(
            "$.client_metadata",
            "$.prompt_cache_key",
            "$.input[*].id",
            "$.input[*].internal_chat_message_metadata_passthrough['turn_id','create_time']",
        ),
        ignore_headers=("session-id", "thread-id", "x-codex-turn-metadata", "x-codex-window-id"),
        mask=(
            rf"(?<=<current_date>){_DATE}(?=</current_date>)",  # it is linked statically, so no clock is held for it
            r"(?<=</current_date>\n  <timezone>)[^<]+",
            r"(?<=</cwd>\n  <shell>)[^<]+",
            r"(?<=\AChunk ID: )[0-9a-f]{6}",
            r"(?m)(?<=^Wall time: )[\d.]+(?= seconds\n(?:Process |Output:|Total output lines: ))",
            *_LISTING,
        ),
        bind_text=(r"(?<=Process running with session ID )\d+", r"\b\d+(?=[^<>]{0,200}</command_sessions>)"),
    ),
    AgentCall(_CODEX, "*", r".*/models", side="optional"),
    # Its list of plugins, in the three ways that it tries.
    AgentCall(r"git/", "github.com", r"/openai/plugins\.git/.*", side="optional"),
    AgentCall(_CODEX, "api.github.com", r"/repos/openai/plugins(?:/.*)?", side="optional"),
    AgentCall(_CODEX, "chatgpt.com", r"/backend-api/plugins/.*", side="optional"),
    AgentCall(r"OTel-OTLP-Exporter-Rust/", "ab.chatgpt.com", r"/otlp/v1/metrics", side="skip"),
)

_GEMINI_CLI = (
    AgentCall(
        r"GeminiCLI[-/]",
        "*",
        r".*:(?:streamGenerateContent|generateContent|countTokens)",
        ignore=("$..contents[*].parts[*]['functionCall','functionResponse'].id",),
        ignore_headers=("x-gemini-api-privileged-user-id",),
        mask=(
            r"(?<=\nToday's date is )[^\n]+(?= \(formatted according to the user's locale\))",
            r"(?<=\nProcess Group PGID: )\d+",
            r"(?<=<location>)[^<\n]+(?=/builtin/[\w-]+/SKILL\.md</location>)",  # where it is installed
            *_LISTING,
        ),
        # It lists its skills, in three places, in the order in which their folders happened to be read.
        unordered=(
            "$.tools[*].functionDeclarations[?@.name=='activate_skill'].parametersJsonSchema.properties.name.enum",
        ),
        unordered_text=(
            r"<skill>\n(?:    <(?:name|description|location)>[^\n]*\n){3}  </skill>",
            r"'[\w-]+'(?=(?:, '[\w-]+'){0,200}\)\. Returns the skill's instructions)",
        ),
    ),
    AgentCall(r"node$", "play.googleapis.com", r"/log", side="skip"),
)

AGENT_CALLS = (*_CLAUDE_CODE, *_CODEX_CLI, *_GEMINI_CLI)
