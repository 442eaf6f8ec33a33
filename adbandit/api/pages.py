"""The routes of the live pages."""

from starlette.routing import BaseRoute

from adbandit.api.reports import Reports


def page_routes(reports: Reports) -> list[BaseRoute]:
    return []
