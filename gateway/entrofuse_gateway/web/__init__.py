"""The live page, the JSON API and /metrics."""

from entrofuse_gateway.web.server import WebServer

__all__ = ["WebServer"]
