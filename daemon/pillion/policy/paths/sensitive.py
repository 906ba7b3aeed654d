"""Files that usually hold secrets, whatever the rules say."""

import fnmatch
import re
from pathlib import Path

NAMES = (
    ".env*", "*.env", "*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx",
    "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*",
    "credentials", "credentials.json", "credentials.y*ml", "credentials.toml", ".credentials*",
    "secrets.json", "secrets.y*ml", "secrets.toml", "service-account*.json", "client_secret*.json",
    ".netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials", ".vault-token",
    ".claude.json", "kubeconfig", "*.tfvars", "*.tfstate", "*.tfstate.backup",
)  # fmt: skip
FOLDERS = frozenset((".ssh", ".aws", ".gnupg", ".kube", ".azure"))

_NAME = re.compile("|".join(map(fnmatch.translate, NAMES)), re.IGNORECASE)


def is_secret(path: Path) -> bool:
    return bool(_NAME.match(path.name)) or not FOLDERS.isdisjoint(map(str.casefold, path.parts))
