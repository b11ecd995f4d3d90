"""Labeling: sessions, each rater's next traces, saving their answers, and the team's figures.

`selection` chooses a rater's traces, by `priorities` and `teach_order`. `rater_queue` keeps them prefetched,
as the `tasks` that the card shows. The answers come back through `outbox`, and `saving` writes them.
"""
