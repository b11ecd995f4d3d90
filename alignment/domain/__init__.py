"""The types and rules that features share: traces, scales, labels, verdicts and sides. All are pure."""
