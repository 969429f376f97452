"""Time zones as Java spells them, and so as Spark labels its timestamps. Arrow knows fewer."""

import re

_OFFSET = re.compile(r"(GMT|UTC?)?(?P<sign>[-+])(?P<hours>\d\d?)(:?(?P<minutes>\d\d?))?(:?00)?")
# Those of java.time.ZoneId.SHORT_IDS that the zone database lacks, and two names of UTC.
_SHORT_NAMES = {
    "ACT": "Australia/Darwin",
    "AET": "Australia/Sydney",
    "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo",
    "AST": "America/Anchorage",
    "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare",
    "CNT": "America/St_Johns",
    "CST": "America/Chicago",
    "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris",
    "IET": "America/Indiana/Indianapolis",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "MIT": "Pacific/Apia",
    "NET": "Asia/Yerevan",
    "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi",
    "PNT": "America/Phoenix",
    "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal",
    "VST": "Asia/Ho_Chi_Minh",
    "UT": "UTC",
    "Z": "UTC",
}


def zone_for_arrow(zone: str) -> str:
    """Java's GMT+8 is eight hours ahead of UTC, unlike the database's Etc/GMT+8."""
    if offset := _OFFSET.fullmatch(zone):
        return f"{offset['sign']}{int(offset['hours']):02}:{int(offset['minutes'] or 0):02}"
    return _SHORT_NAMES.get(zone, zone)
