"""The files that no tool reads unasked: those in which programs keep keys, and squilla's own."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

_KEY_FILE = re.compile(
    r"""\.env(?!\.(example|sample|template)$)(\..*)? | \.(envrc|renviron)
    | .*\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfstate|tfvars) | id_(rsa|dsa|ecdsa|ed25519)[^.]*
    | [._]netrc | \.(npmrc|pypirc|git-credentials|dockercfg|htpasswd|vault-token|boto|s3cfg|databrickscfg)
    | \.pgpass | pgpass\.conf | \.?pg_service\.conf | \.?my(login)?\.cnf | \.?odbc\.ini | \.?rclone\.conf
    | \.(cds|ecmwf)apirc | kaggle\.json | kubeconfig | \.\w+_history | notebook_secret | jupyter_cookie_secret
    | \.?(credentials|creds|secrets?|token|password|([\w-]+[_-])?(api[_-]?key|access[_-]token))
      (\.(json|toml|ya?ml|ini|cfg|txt))?
    | (client_secret|service[_-]?account|application_default_credentials).*\.json | .*accesskeys\.csv""",
    re.IGNORECASE | re.VERBOSE,
)
_KEY_FOLDERS = {".aws", ".azure", ".gnupg", ".kaggle", ".kube", ".password-store", ".snowflake", ".snowsql", ".ssh"}


def holds_keys(path: PurePath) -> bool:
    """Return whether a path is, or lies in, a place where programs keep keys. Copies and archives of one count too."""
    original = re.sub(r"(?i)(\.(gz|bz2|xz|zst|zip|bak|old|orig)|~)$", "", path.name)
    return bool(_KEY_FILE.fullmatch(original)) or not _KEY_FOLDERS.isdisjoint(map(str.lower, path.parts))


def own_folders() -> list[Path]:
    """Return the real paths of the user's config and cache folders for squilla."""
    from ...providers import keys
    from ...providers.local import hub

    return [Path(os.path.realpath(folder)) for folder in (keys.saved_file().parent, hub.cache_folder())]


def is_ours(path: PurePath, folders: Sequence[Path]) -> bool:
    """Return whether a path lies in a journal's folder, or in one of own_folders()."""
    return ".squilla" in map(str.lower, path.parts) or any(map(path.is_relative_to, folders))
