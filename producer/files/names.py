"""The names that ad platforms and people give their columns, in the languages that exports come in."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from producer.files.columns import is_flag
from producer.files.times import NO_DATE

_DATE = re.compile(r"\s*(\d{1,4}[-./年] ?\d{1,2}[-./月]|\w+ \w+,? \d{4}).*").fullmatch
_NUMBER = re.compile(r"[-\s\d.,'’]+").fullmatch


class Names(NamedTuple):
    """Names with an equal claim to a role. A column counts only if most of its cells pass `fits`."""

    pattern: re.Pattern[str]
    fits: Callable[[str], object] = bool

    def match(self, name: str) -> bool:
        return any(self.pattern.fullmatch(form) for form in (squashed(name), _letters(name)))


def squashed(name: str) -> str:
    """'Revenue (USD)' and ' revenue' both become 'revenue'."""
    return _letters(re.sub(r"[(（].*?[)）]|\[.*?\]", "", name))


def _letters(name: str) -> str:
    """Drops case, accents and punctuation. A percent sign stays, since it makes a count a rate."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name).casefold())
    return re.sub(r"[^\w%]|_", "", unicodedata.normalize("NFC", plain))


def _names(words: str, form: str = "{}", fits: Callable[[str], object] = bool) -> Names:
    return Names(re.compile(form.format(f"(?:{'|'.join(words.split())})")), fits)


def _may_be_a_date(cell: str) -> bool:
    return not NO_DATE.fullmatch(cell)


def _is_no_flag(cell: str) -> bool:
    return not is_flag(cell)


def _is_a_count(cell: str) -> bool:
    return is_flag(cell) or bool(_NUMBER(cell))


# Such as '# of Clicks', and 'Ad name' or 'Nombre del anuncio'.
_COUNT = "(?:numberof|noof|num|of|n|total|sumof|metrics)?{}(?:count)?"
_NAMED = (
    "(?:(?:nombre|nome|nom|name|naam|id|identifiant|identificador|identificacao)"
    "(?:de|del|dela|dell|della|do|da|der|des|du|van)?)?{}(?:name|id|title|shown|s?naam|sname|名|の名前)?"
)

AD = _names(
    """arm ad advert advertisement creative variant variation banner (?:shown|chosen|selected|served)(?:ad|arm)
    anuncio annonce publicite anzeigen? werbeanzeigen? annuncio inserzione advertentie 広告 バリアント""",
    _NAMED,
)
HEADLINE = _names("headline1 titlepart1 adheadline titulo1 titre1 anzeigentitel1 titolo1 kop1 広告見出し1")
ITEM = _names("item headline treatment version", _NAMED)
PRODUCT = _names("advertised(?:sku|asin|product)", _NAMED)
AD_GROUP = _names(
    """adgroup adset lineitem action assetgroup (?:grupo|conjunto)deanuncios groupedannonces ensembledepublicites
    anzeigengruppen? gruppodi(?:annunci|inserzioni) advertentie(?:groep|set) 広告(?:グループ|セット)""",
    _NAMED,
)
CAMPAIGN = _names("campaigns? group testgroup campana campanha campagne kampagnen? campagna キャンペーン", _NAMED)
PERIOD_START = _names(
    """reportingstarts startdateinutc datestart iniciodelinforme iniciodosrelatorios debutdesrapports
    berichts(?:start|beginn) inizio(?:dei)?report startrapportage レポート開始日""",
    fits=_may_be_a_date,
)
# LinkedIn and Microsoft put the month first, wherever the account is.
MONTH_FIRST = _names("(?:start|end)dateinutc gregoriandate timeperiod")

# For each role, its names from the strongest claim to the weakest.
ROLES = {
    "arm": [AD, ITEM, PRODUCT, HEADLINE, AD_GROUP, CAMPAIGN],
    "click": [
        _names(
            """(?:inline)?linkclicks? clicks?destination clicsenelenlace cliquesnolink clicssur(?:un|le)lien
            linkklicks clicsullink klikkenoplinks linkklikken リンクのクリック数? リンククリック数?"""
        ),
        _names(
            """(?:is|was|has|did|ad|link|website)?click(?:s|ed)?(?:onad|throughs?)?
            clics? cliques klicks kliks klikken aantalklikken クリック数?""",
            _COUNT,
        ),
        _names("interactions interacciones interacoes interaktionen interazioni interacties インタラクション数?"),
        _names("visit visited", fits=is_flag),
        _names("reward converted conversions? outcome"),
    ],
    "impressions": [
        _names(
            """(?:ad)?impressions? imprs? imps impresiones impressoes impressionen impressioni vertoningen
            vert 表示回数 インプレッション数?""",
            _COUNT,
        ),
        _names("views displays trials weergaven", _COUNT),
    ],
    "time": [
        _names(
            "(?:event|impression)?(?:timestamp|datetime|ts)(?:utc|ms)? (?:event|impression)time (?:shown|served)at",
            fits=_may_be_a_date,
        ),
        _names("(?:event|segments|gregorian)?date (?:by|stattime)?day timeperiod", fits=_may_be_a_date),
        _names("dia fecha data jour tag datum giorno dag 日 日付", fits=_DATE),
        PERIOD_START,
        _names("time(?:utc)? createdat", fits=_may_be_a_date),
    ],
    "end": [
        _names(
            """reportingends enddateinutc datestop findelinforme (?:termino|encerramento)dosrelatorios findesrapports
            berichtsende fine(?:dei)?report einderapportage レポート終了日""",
            fits=_may_be_a_date,
        )
    ],
    "id": [_names("(?:impression|imp|view)id"), _names("(?:event|request)id"), _names("id")],
    "user": [
        _names("user(?:id)? uid", fits=_is_no_flag),
        _names("(?:visitor|customer|person|cookie)(?:id)? (?:anonymous|userpseudo)id", fits=_is_no_flag),
    ],
    "value": [
        _names("(?:click|conversion|conv|purchase|order)?value (?:total)?revenue(?:usd|eur|gbp)?"),
        _names(
            r"""(?:total|purchases?)(?:conversion|purchase)value conversionsvalue completepaymentvalue
            (?:\d+daytotal)?sales valor(?:de)?conv valeurde(?:la)?conv convwert valoreconv convwaarde
            コンバージョン値""",
            fits=re.compile(r"\D{0,4}\d.*").fullmatch,
        ),
    ],
    "conversions": [
        _names(
            "conversions? converted conv conversiones conversoes conversioni conversies コンバージョン数?",
            _COUNT,
            _is_a_count,
        ),
        _names(r"purchases (?:\d+daytotal)?orders completepayment compras achats kaufe acquisti", fits=_is_a_count),
    ],
    "probability": [_names("(?:action|logging)?(?:probability|prob|propensity(?:score)?) pscore")],
    "test": [_names("(?:test|experiment)(?:id|name)?")],
    "slot": [_names("slot", fits=re.compile(r"\s*([1-9]|1\d|20)(\.0)?\s*").fullmatch)],
    # These are the columns of `adbandit export`.
    "group": [_names("group", fits={"bandit", "holdout"}.__contains__)],
    "sticky": [_names("sticky", fits=is_flag)],
    "audience": [_names("audience", fits=re.compile(r"[0-9a-f]{1,16}(\.\d\d?)?").fullmatch)],
}
