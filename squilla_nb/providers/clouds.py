"""A model at a cloud: its routes come from the cloud's settings, and the user's account can stand in for a key."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from ..features.secrets import looks_secret
from ..types.errors import UsageError
from ..types.model import Notifier
from . import http, routes, sign_in
from .hosted import ApiKey, HostedModel
from .routes import Route

_FindRoutes = Callable[[str, str | None, Mapping[str, Any]], list[Route]]
_CLOUDS: dict[str, tuple[_FindRoutes, sign_in.Library]] = {
    "azure": (routes.azure, sign_in.AZURE),
    "bedrock": (routes.bedrock, sign_in.AWS),
    "vertex": (routes.vertex, sign_in.GOOGLE),
    "databricks": (routes.databricks, sign_in.DATABRICKS),
}
_AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")


class CloudModel(HostedModel):
    """A missing region or project is reported only when a request needs it, so that a co-author can replay without."""

    def __init__(
        self,
        provider: str,
        name: str,
        base_url: str | None,
        api_key: ApiKey,
        headers: Mapping[str, str],
        body: Mapping[str, Any],
    ) -> None:
        if provider == "azure":
            name = name or routes.azure_deployment_in(base_url or os.environ.get("AZURE_OPENAI_ENDPOINT", ""))
        super().__init__(provider, name, base_url, api_key, headers, body)

    def _locate(self, provider: str, base_url: str | None) -> None:
        self._base_url = http.checked_url(base_url) if base_url else None
        self._find_routes, library = _CLOUDS[provider]
        self._account, self._routes = sign_in.Account(library), ()
        # A gateway in front of Azure may need no key, and must not be handed the user's Entra token.
        host = urlsplit(self._base_url or "").hostname
        self._needs_key = provider != "azure" or host is None or host.endswith(_AZURE_DOMAINS)
        with contextlib.suppress(*[] if provider == "azure" else [UsageError]):
            self.routes()

    def routes(self) -> Sequence[Route]:
        self._routes = self._routes or self._find_routes(self._name, self._base_url, self._body)
        return self._routes

    def _lacks_a_key(self) -> bool:
        return super()._lacks_a_key() and not self._account.library.is_installed

    def missing(self) -> str | None:
        try:
            self.routes()
        except UsageError as error:
            return str(error)
        if not self._lacks_a_key():
            return None
        library = self._account.library
        install = f'Signing in needs {library.module}: pip install ".[{library.extra}]" in squilla_nb\'s folder.'
        return f"No {self._variables[0]} is set. Set it, or put it in .env. {install}" if self._variables else install

    def _sign_in_advice(self) -> str | None:
        if advice := super()._sign_in_advice():
            return advice
        library = self._account.library
        has_a_key = self.key() or any(looks_secret(name, value) for name, value in self._headers.items())
        return library.advice if self._needs_key and library.is_installed and not has_a_key else None

    async def _credentials(self, route: Route, url: str, body: bytes, notifier: Notifier) -> Mapping[str, str]:
        if self._key_function:  # at a cloud, a key that expires is a bearer token
            return {"authorization": f"Bearer {await self._key_from_function(notifier)}"}
        library = self._account.library
        headers: Mapping[str, str] = await sign_in.reported(
            self._account.headers(url, body), library.module, library.advice, notifier
        )
        for name, value in headers.items():
            if value.startswith("Bearer ") or name.lower().endswith("token"):
                self._remember(value.rpartition(" ")[2])
        return headers
