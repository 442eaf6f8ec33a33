"""Bearer tokens for SASL/OAUTHBEARER, for both clients."""

import json
import time
from base64 import b64encode
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from kafka.net.sasl.oauth import AbstractTokenProvider

from optimizer.errors import AdbanditError, Unavailable
from optimizer.stream.access import KafkaAccess

TIMEOUT_S = 5
# For a token whose issuer does not say how long it lasts.
ASSUMED_LIFE_S = 300


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Reads a file that something else keeps fresh, or asks an OAuth server with the client's credentials."""

    def __init__(self, access: KafkaAccess) -> None:
        self._access = access
        self._token = ""
        self._renew_at = self.expires_at = 0.0

    def token(self) -> str:
        if (now := time.time()) >= self._renew_at:
            self._token, life = self._from_file() if self._access.token_file else self._from_server()
            # The file is read each time, since the token in it may be about to expire.
            self._renew_at = now if self._access.token_file else now + life / 2
            self.expires_at = now + life
        return self._token

    def extensions(self) -> dict[str, str]:
        return dict(self._access.extensions)

    def _from_file(self) -> tuple[str, float]:
        try:
            return Path(str(self._access.token_file)).read_text("ascii").strip(), ASSUMED_LIFE_S
        except OSError, UnicodeError:
            raise AdbanditError(f"Cannot read a token for Kafka from {self._access.token_file}.") from None

    def _from_server(self) -> tuple[str, float]:
        access = self._access
        form = {"grant_type": "client_credentials"} | ({"scope": access.scope} if access.scope else {})
        request = Request(str(access.token_url), urlencode(form).encode())
        login = f"{quote_plus(str(access.username))}:{quote_plus(str(access.password))}"
        request.add_unredirected_header("Authorization", f"Basic {b64encode(login.encode()).decode()}")
        server = f"The token server at {request.host}"
        try:
            with urlopen(request, timeout=TIMEOUT_S) as response:
                granted = json.load(response)
            return granted["access_token"], float(granted.get("expires_in", ASSUMED_LIFE_S))
        except OSError as error:
            if isinstance(error, HTTPError) and error.code < 500 and error.code != 429:
                raise AdbanditError(f"{server} refused the client's id, secret or scope: {error}") from None
            raise Unavailable(f"{server} is not available: {error}") from None
        except ValueError, KeyError, TypeError:
            raise AdbanditError(f"{server} answered with no access_token. Check --kafka-token-url.") from None
