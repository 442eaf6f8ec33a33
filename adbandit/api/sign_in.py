"""Signing in to the pages with a token, which a session cookie then stands for."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from adbandit.api.bodies import read_form
from adbandit.api.guard import SESSION_COOKIE, SESSION_S, Guard
from adbandit.api.pages import page


def sign_in_routes(guard: Guard) -> list[BaseRoute]:
    async def sign_in(request: Request) -> Response:
        onward = request.query_params.get("next", "")
        if request.method != "POST":
            return page(request, "sign_in.html", onward=onward, problem=None)
        token = (await read_form(request)).get("token", "")
        if not (role := guard.role_of_token(token.strip().encode())):
            return page(request, "sign_in.html", 401, onward=onward, problem="That token is not one of this server's.")
        # After "./", no text can name another site.
        response = RedirectResponse(f"./{onward}", 303)
        # The server speaks plain HTTP, so only the browser can say whether a proxy adds TLS.
        secure = request.headers.get("origin", "").startswith("https:")
        # With no path, the cookie stays under a proxy's prefix.
        response.set_cookie(SESSION_COOKIE, guard.new_session(role), SESSION_S, path=None, secure=secure, httponly=True)
        return response

    async def sign_out(_: Request) -> Response:
        response = RedirectResponse("./", 303)
        response.set_cookie(SESSION_COOKIE, max_age=0, path=None, httponly=True)
        return response

    return [Route("/sign-in", sign_in, methods=["GET", "POST"]), Route("/sign-out", sign_out, methods=["POST"])]
