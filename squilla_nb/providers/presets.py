"""Each provider: its protocol, its address, and where its key is found."""

from dataclasses import dataclass

from .quirks.profile import Quirk


@dataclass(frozen=True)
class Preset:
    protocol: str  # a module beside this one; empty for a cloud, whose routes depend on the model
    base_url: str
    key_variables: tuple[str, ...]
    default_model: str | None = None
    url_variable: str | None = None
    url_suffix: str = ""  # added to that variable's value, as the vendor's own client does
    key_header: str = "Authorization"
    priced_as: str | None = None  # the provider's id in genai-prices
    quirks: frozenset[Quirk] = frozenset()  # those that its own documentation states
    account_variables: tuple[str, ...] = ()  # others that choose the address or the account

    @property
    def setting_variables(self) -> list[str]:
        """The variables, other than the key's, that decide where a request goes."""
        return [*filter(None, [self.url_variable]), *self.account_variables]


_OPENAI = "https://api.openai.com/v1"

PRESETS = {
    "anthropic": Preset(
        "anthropic",
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "claude-sonnet-5-6",
        url_variable="ANTHROPIC_BASE_URL",
        url_suffix="/v1",
        key_header="x-api-key",
        priced_as="anthropic",
        account_variables=("ANTHROPIC_CUSTOM_HEADERS",),
    ),
    "openai": Preset(
        "openai_responses", _OPENAI, ("OPENAI_API_KEY",), "gpt-6.2-sol", "OPENAI_BASE_URL", priced_as="openai"
    ),
    "gemini": Preset(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "gemini-4-hydrogen",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        url_suffix="/v1beta",
        key_header="x-goog-api-key",
        priced_as="google",
    ),
    "openai-chat": Preset(
        "openai_chat", _OPENAI, ("OPENAI_API_KEY",), url_variable="OPENAI_BASE_URL", priced_as="openai"
    ),
    "ollama": Preset("openai_chat", "http://localhost:11434/v1", (), url_variable="OLLAMA_HOST", url_suffix="/v1"),
    "lmstudio": Preset("openai_chat", "http://localhost:1234/v1", ("LM_API_TOKEN",)),
    "vllm": Preset("openai_chat", "http://localhost:8000/v1", ("VLLM_API_KEY",)),
    "openrouter": Preset(
        "openai_chat", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), priced_as="openrouter"
    ),
    "deepseek": Preset(
        "openai_chat",
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        priced_as="deepseek",
        quirks=frozenset([Quirk.WANTS_REASONING, Quirk.NO_SCHEMA]),
    ),
    "groq": Preset("openai_chat", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), priced_as="groq"),
    "azure": Preset("", "", ("AZURE_OPENAI_API_KEY",), priced_as="azure", account_variables=("AZURE_OPENAI_ENDPOINT",)),
    "bedrock": Preset(
        "",
        "",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        priced_as="aws",
        account_variables=("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"),
    ),
    "vertex": Preset(
        "",
        "",
        (),
        priced_as="google",
        account_variables=("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_APPLICATION_CREDENTIALS"),
    ),
    "databricks": Preset(
        "", "", ("DATABRICKS_TOKEN",), quirks=frozenset([Quirk.NO_EMPTY_TEXT]), account_variables=("DATABRICKS_HOST",)
    ),
}
