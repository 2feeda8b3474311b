"""Forecast by events while outcomes come five rounds late, and survive a restart half way."""

from hedgerow import ensemble, streams

table = streams.switching(rows=600, experts=3, switches=2)
pairs = zip(table.drop("observed").iter_rows(named=True), table["observed"], strict=True)
events = list(streams.events(pairs, delay=5))

live = ensemble.Ensemble(rule=ensemble.FixedShare())
live.consume(events[:600])
live.save("halfway.db")
print(f"saved with {len(live.pending)} forecasts waiting; the best expert is {live.best_expert}")

live = ensemble.Ensemble.load("halfway.db")
live.consume(events[600:])
print("weights at the end:", {name: round(it, 2) for name, it in live.weights.items()})
print(f"regret against the best fixed expert: {live.regret:.0f}")
