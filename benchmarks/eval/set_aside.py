"""The tasks that are set aside, on data of their own. Don't read their transcripts while you tune."""

from .data import frames
from .scoring import Expected, number, task, top


def tasks():
    """Yield the tasks. Those on one data set are together, so that a server's cache holds their common start."""
    voters, trips, fertility, pacific, nile = map(frames().get, ("voters", "trips", "fertility", "pacific", "nile"))
    rates = fertility.set_index("country")
    by_year = pacific.groupby(pacific.month.dt.year).temperature.mean()
    by_mode = trips.groupby("mode")

    yield task(
        "dole-age", "one step", "voters",
        "What is the mean age of those who vote for Dole?",
        number(voters[voters.vote == "Dole"].age.mean()),
    )  # fmt: skip
    yield task(
        "old-viewers", "one step", "voters",
        "How many respondents are over 60 and watch the TV news on all 7 days?",
        number(((voters.age > 60) & (voters.tv_news_days == 7)).sum()),
    )  # fmt: skip
    yield task(
        "crossing-over", "several steps", "voters",
        "What percentage of the Republicans vote for Clinton?",
        number(100 * (voters[voters.party == "Republican"].vote == "Clinton").mean()),
    )  # fmt: skip
    yield task(
        "party-counts", "typed", "voters",
        "Count the respondents of each party.",
        Expected(value=voters.party.value_counts().to_dict()), answer_type="dict[str, int]",
    )  # fmt: skip
    yield task(
        "young-democrats", "follow-up", "voters",
        ("How many Democrats are there?", "And how many of them are under 30?"),
        number(((voters.party == "Democrat") & (voters.age < 30)).sum()),
    )  # fmt: skip
    yield task(
        "flag-seniors", "change", "voters",
        "Add a column senior that is True for those aged 65 or more.",
        Expected(frame=voters.assign(senior=voters.age >= 65)),
    )  # fmt: skip
    yield task(
        "dearest-mode", "one step", "trips",
        "Which mode has the highest mean cost, and what is it?",
        top(by_mode.cost.mean()),
    )  # fmt: skip
    yield task(
        "income-gap", "several steps", "trips",
        "How much higher is the mean income of those who go by car than of those who go by train?",
        number(by_mode.income.mean()["car"] - by_mode.income.mean()["train"]),
    )  # fmt: skip
    yield task(
        "modes-by-time", "typed", "trips",
        "List the modes by their median minutes, the slowest first.",
        Expected(value=by_mode.minutes.median().sort_values(ascending=False).index.tolist()), answer_type="list[str]",
    )  # fmt: skip
    yield task(
        "mode-method", "failed cell", "trips",
        "Why did that fail, and how many trips were by bus?",
        number((trips["mode"] == "bus").sum()), failing_cell='df.mode.value_counts()["bus"]',
    )  # fmt: skip
    yield task(
        "rename-cost", "change", "trips",
        "Rename the column cost to fare, and drop party_size.",
        Expected(frame=trips.rename(columns={"cost": "fare"}).drop(columns="party_size")),
    )  # fmt: skip
    yield task(
        "train-minutes", "messy column", "journeys",
        "How many minutes does a journey by train take on average?",
        number(by_mode.minutes.mean()["train"]),
    )  # fmt: skip
    yield task(
        "no-rate", "one step", "fertility",
        "For how many countries is the rate of 1960 missing?",
        number(fertility.rate_1960.isna().sum()),
    )  # fmt: skip
    yield task(
        "largest-fall", "several steps", "fertility",
        "In which country did the rate fall the most from 1960 to 2010, and by how much?",
        top(rates.rate_1960 - rates.rate_2010),
    )  # fmt: skip
    yield task(
        "rates-rose", "several steps", "fertility",
        "In how many countries was the rate higher in 2010 than in 1990?",
        number((rates.rate_2010 > rates.rate_1990).sum()),
    )  # fmt: skip
    yield task(
        "rank-correlation", "typed", "fertility",
        "What is the Spearman correlation between the rates of 1960 and 2010?",
        Expected(value=float(rates.rate_1960.corr(rates.rate_2010, method="spearman"))), answer_type="float",
    )  # fmt: skip
    yield task(
        "fill-rates", "change", "fertility",
        "Fill the gaps in rate_1990 with that column's median.",
        Expected(frame=fertility.fillna({"rate_1990": fertility.rate_1990.median()})),
    )  # fmt: skip
    yield task(
        "warmest-year", "messy column", "pacific",
        "Which year had the highest mean temperature?",
        number(by_year.idxmax()),
    )  # fmt: skip
    yield task(
        "march-mean", "messy column", "pacific",
        "What is the mean temperature in March, over all the years?",
        number(pacific[pacific.month.dt.month == 3].temperature.mean()),
    )  # fmt: skip
    yield task(
        "largest-rise", "several steps", "pacific",
        "What is the largest rise in temperature from one month to the next?",
        number(pacific.temperature.diff().max()),
    )  # fmt: skip
    yield task(
        "warm-months", "follow-up", "pacific",
        ("How many months were warmer than 27 degrees?", "And what was their mean temperature?"),
        number(pacific[pacific.temperature > 27].temperature.mean()),
    )  # fmt: skip
    yield task(
        "early-flow", "messy column", "nile",
        "What was the mean volume before 1899?",
        number(nile[nile.year < 1899].volume.mean()),
    )  # fmt: skip
    yield task(
        "flow-trend", "several steps", "nile",
        "Fit a linear trend to the volume. By how much does it change each year?",
        number(nile.volume.cov(nile.year) / nile.year.var()),
    )  # fmt: skip
    yield task(
        "keep-century", "change", "nile",
        "Make volume a column of integers, and keep only the years from 1900 on in df.",
        Expected(frame=nile[nile.year >= 1900]),
    )  # fmt: skip
