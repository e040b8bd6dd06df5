"""The decide role: evidence in, decisions and their ledger entries out."""
