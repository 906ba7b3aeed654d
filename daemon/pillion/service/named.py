"""The released home of `named_files`, which is now part of the policy package."""

from pillion.policy.named import named_files

__all__ = ["named_files"]
