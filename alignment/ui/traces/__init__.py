"""The Traces screen: its filters, table, reader and actions."""
