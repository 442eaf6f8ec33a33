"""The admin's pages: plain forms that make a change and then lead back to the report."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from adbandit.api import forms
from adbandit.api.bodies import read_form
from adbandit.api.manage import Management
from adbandit.api.pages import experiment_named, page
from adbandit.api.replies import Refusal
from adbandit.api.reports import Reports
from monitoring.page import text
from optimizer.experiments.experiment import arm_code
from optimizer.experiments.operations import Done, Operations


class AdminPages:
    """Names travel in the address, because a browser rewrites the line breaks in a form's fields."""

    def __init__(self, management: Management, reports: Reports) -> None:
        self._change, self._reports = management.change, reports
        self.routes = [
            Route("/admin/new", self._new, methods=["GET", "POST"]),
            Route("/admin/add-ad", self._add_ad, methods=["GET", "POST"]),
            Route("/admin/pause", self._pause, methods=["POST"]),
            Route("/admin/resume", self._resume, methods=["POST"]),
            Route("/admin/archive", self._archive, methods=["POST"]),
            Route("/admin/reset", self._reset, methods=["GET", "POST"]),
            Route("/admin/delete", self._delete, methods=["GET", "POST"]),
        ]

    async def _new(self, request: Request) -> Response:
        def create(operations: Operations, form: forms.Form) -> Done:
            name = form.get("name", "").strip()
            if name in self._reports.experiments:
                raise Refusal(409, "conflict", f"There is already an experiment named {name!r}. Choose another name.")
            return operations.put(name, forms.new_experiment(form), version=0)

        return await self._form(request, "new.html", create, name=experiment_named(request))

    async def _add_ad(self, request: Request) -> Response:
        experiment = await self._reports.find(experiment_named(request))

        def add(operations: Operations, form: forms.Form) -> Done:
            return operations.put(experiment.name, forms.with_new_ad(experiment, form), experiment.version)

        fields = forms.creative_fields(experiment)
        return await self._form(request, "add_ad.html", add, experiment=experiment, fields=fields)

    async def _pause(self, request: Request) -> Response:
        arm = request.query_params.get("arm", "")
        return _to_report(await self._change(lambda operations: operations.pause(experiment_named(request), arm)), arm)

    async def _resume(self, request: Request) -> Response:
        arm = request.query_params.get("arm")
        return _to_report(await self._change(lambda operations: operations.resume(experiment_named(request), arm)), arm)

    async def _archive(self, request: Request) -> Response:
        return _to_report(await self._change(lambda operations: operations.archive(experiment_named(request))))

    async def _reset(self, request: Request) -> Response:
        return await self._once_confirmed(request, Operations.reset, _to_report)

    async def _delete(self, request: Request) -> Response:
        return await self._once_confirmed(request, Operations.delete, lambda _: RedirectResponse("../", 303))

    async def _once_confirmed(
        self, request: Request, operate: Callable[[Operations, str, int], Done], onward: Callable[[Done], Response]
    ) -> Response:
        """The question names the experiment's version, so that a yes applies only to what was asked about."""
        experiment = await self._reports.find(experiment_named(request))
        form = await read_form(request) if request.method == "POST" else {}
        if form.get("version") == str(experiment.version):
            done = await self._change(lambda operations: operate(operations, experiment.name, experiment.version))
            return onward(done)
        outdated = request.method == "POST"
        status = 409 if outdated else 200
        return page(request, "confirm.html", status, experiment=experiment, action=operate.__name__, outdated=outdated)

    async def _form(
        self, request: Request, template: str, operate: Callable[[Operations, forms.Form], Done], **context: object
    ) -> Response:
        """A refused form comes back as it was filled in, with the reason."""
        if request.method != "POST":
            return page(request, template, form={}, problem=None, **context)
        form = await read_form(request)
        try:
            return _to_report(await self._change(lambda operations: operate(operations, form)))
        except Refusal as refusal:
            response = page(request, template, refusal.status, form=form, problem=refusal.problem.detail, **context)
            response.headers.update(refusal.headers or {})
            return response


def _to_report(done: Done, arm: str | None = None) -> Response:
    row = f"#ad-{arm_code(arm)}" if arm else ""
    return RedirectResponse(f"../{text.address('report', done.experiment.name)}{row}", 303)
