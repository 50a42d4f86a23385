"""The store's keys, and the finding and masking of secrets."""
