"""The join role: re-keys outcomes into the ledger, and pairs the ledger in RocksDB."""
