"""Speed, as ratios measured in one run. Start with `make benchmarks`, on an idle machine."""
