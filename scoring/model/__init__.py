"""Criteria, impact, the ledger and TOPSIS. Pure, and run by the scorer and the scheduler alike."""
