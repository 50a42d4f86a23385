from seatrial import CleanCall, Fault, FaultKind


def has_a_total(result: object) -> bool:
    return isinstance(result, dict) and isinstance(result.get("total"), int | float)


def in_cents(result, fault: Fault):
    """The service answers with a total in cents, and says so."""
    if not has_a_total(result):
        return result
    return {**result, "total": round(result["total"] * 100), "unit": "cents"}


def reads_a_total(call: CleanCall) -> bool:
    return not call.writes and has_a_total(call.result)


IN_CENTS = FaultKind("in_cents", result=in_cents, fits=reads_a_total)
