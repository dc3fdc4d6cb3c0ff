"""Conversations, the inbox and outbox, spend and approvals, in SQLite."""
