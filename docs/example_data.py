"""Write the simulated tables that the manual's examples use: loans.parquet and scores.parquet."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet

N, HORIZONS = 3000, (12, 24)
rng = np.random.default_rng(7)
leverage = rng.normal(size=N)
default_rate, prepay_rate = np.exp(0.9 * leverage) / 90, 1 / 45
exits = np.stack([rng.uniform(1, 60, N), rng.exponential(1 / default_rate), rng.exponential(1 / prepay_rate, N)])
months, status = np.ceil(exits.min(axis=0)), exits.argmin(axis=0)
opened = np.datetime64("2025-12-31") - (exits[0] * 30.4375).astype("timedelta64[D]")
closed = opened + (exits.min(axis=0) * 30.4375).astype("timedelta64[D]")


def incidence(own_rate, other_rate, t):
    return own_rate / (own_rate + other_rate) * -np.expm1(-(own_rate + other_rate) * t)


noisy_rate = default_rate * np.exp(0.8 * rng.normal(size=N))
loans = {
    "loan_id": np.arange(N),
    "region": rng.choice(["north", "south", "west"], N),
    "leverage": leverage,
    "opened": opened,
    "closed": pa.array(closed, mask=status == 0),
    "months": months,
    "status": status,
    "outcome": np.array(["active", "default", "prepaid"])[status],
    **{f"p{t}": incidence(default_rate, prepay_rate, t) for t in HORIZONS},
    **{f"q{t}": incidence(noisy_rate, prepay_rate, t) for t in HORIZONS},
    **{f"prepaid{t}": incidence(prepay_rate, default_rate, t) for t in HORIZONS},
    "rmst": -np.expm1(-(default_rate + prepay_rate) * 24) / (default_rate + prepay_rate),
}
scores = [
    pa.table({"loan_id": loans["loan_id"], "model": [model] * N, "horizon": [t] * N, "p": loans[f"{prefix}{t}"]})
    for model, prefix in (("champion", "p"), ("challenger", "q"))
    for t in HORIZONS
]
pyarrow.parquet.write_table(pa.table(loans), "loans.parquet")
pyarrow.parquet.write_table(pa.concat_tables(scores), "scores.parquet")
