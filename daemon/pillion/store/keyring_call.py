"""A program that makes one call to the system's keyring. `secrets` runs it as a child process.

It reads the arguments of `call` as JSON from standard input, so that the key never appears on a command line.
"""

import json
import sys

import keyring
from keyring.errors import InitError, KeyringError, NoKeyringError

_SERVICE = "pillion"


def call(action: str, account: str, key: str) -> dict[str, str]:
    """Set, get or delete the key.

    Returns `{"value": …}` on success, `{"refused": …}` if the keyring refuses, and `{}` if there is no keyring.
    """
    try:
        if action == "set":
            keyring.set_password(_SERVICE, account, key)
            return {"value": ""}
        stored = keyring.get_password(_SERVICE, account) or ""
        if action == "get":
            return {"value": stored}
        if stored:
            keyring.delete_password(_SERVICE, account)
    except (NoKeyringError, InitError, RuntimeError):  # SecretService with no bus raises a plain RuntimeError.
        return {}
    except KeyringError as error:
        return {"refused": type(error).__name__}
    return {"value": ""}


if __name__ == "__main__":
    print(json.dumps(call(*json.load(sys.stdin))))
