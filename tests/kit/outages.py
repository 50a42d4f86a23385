"""Makes a store's database fail, in this process."""

from contextlib import contextmanager

from sqlalchemy import event
from sqlalchemy.exc import OperationalError


@contextmanager
def database_failing(store, how):
    """With "down" every statement fails, with "full" every write, and with None nothing."""

    def refuse(connection, cursor, statement, *_):
        if how == "down" or (how == "full" and not statement.lstrip().startswith("SELECT")):
            raise OperationalError(statement, None, OSError(f"the database is {how}"))

    event.listen(store.engine, "before_cursor_execute", refuse)
    try:
        yield
    finally:
        event.remove(store.engine, "before_cursor_execute", refuse)
