"""The daemon's log. It never holds file text, file names below a workspace, or a token."""

import logging
import os
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler

from pillion import home, limits


class _PrivateFileHandler(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        os.close(os.open(self.baseFilename, os.O_CREAT | os.O_WRONLY, 0o600))
        return super()._open()


def start_logging() -> None:
    handler = _PrivateFileHandler(home.log_file(), maxBytes=limits.MB, backupCount=3, errors="replace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("pillion")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # Libraries quote whole messages when they log, so their records are discarded.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger().setLevel(logging.CRITICAL)
    logging.raiseExceptions = False
