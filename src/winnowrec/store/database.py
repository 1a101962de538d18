"""The connection to a store, whose SQLite file is the server's own to set up."""

from winnowrec.core import database
from winnowrec.store.rows import StoreError


class Database(database.Database):
    noun, error = "store", StoreError
    pragmas = "journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"
