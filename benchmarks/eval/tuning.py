"""The tasks on which the prompt, the hints and the server's settings are tuned."""

import pandas as pd

from .data import frames
from .scoring import Expected, number, task, top


def tasks():
    """Yield the tasks. Those on one data set are together, so that a server's cache holds their common start."""
    names = ("penguins", "nests", "firms", "crime", "macro", "mauna_loa", "accounts")
    penguins, nests, firms, crime, macro, co2, accounts = map(frames().get, names)
    by_sex = penguins.groupby(["species", "sex"]).body_mass_g.mean().unstack()
    chinstrap = penguins[penguins.species == "Chinstrap"]
    invested = firms.pivot(index="firm", columns="year", values="invest")
    gdp = macro.set_index(["year", "quarter"]).realgdp

    yield task(
        "gentoo-mass", "one step", "penguins",
        "What is the mean body mass of Gentoo penguins?",
        number(penguins[penguins.species == "Gentoo"].body_mass_g.mean()),
    )  # fmt: skip
    yield task(
        "no-sex", "one step", "penguins",
        "How many penguins have no sex recorded?",
        number(penguins.sex.isna().sum()),
    )  # fmt: skip
    yield task(
        "adelie-island", "one step", "penguins",
        "Which island has the most Adelie penguins, and how many?",
        top(penguins[penguins.species == "Adelie"].island.value_counts()),
    )  # fmt: skip
    yield task(
        "chinstrap-flippers", "follow-up", "penguins",
        ("What is the median flipper length of Chinstrap penguins?", "And of just the females among them?"),
        number(chinstrap[chinstrap.sex == "female"].flipper_length_mm.median()),
    )  # fmt: skip
    yield task(
        "sex-gap", "several steps", "penguins",
        "In which species do males outweigh females the most on average, and by how many grams?",
        top(by_sex.male - by_sex.female),
    )  # fmt: skip
    yield task(
        "species-counts", "typed", "penguins",
        "Count the penguins of each species.",
        Expected(value=penguins.species.value_counts().to_dict()), answer_type="dict[str, int]",
    )  # fmt: skip
    yield task(
        "wrong-column", "failed cell", "penguins",
        "Why did that fail, and what should I write instead?",
        Expected(text="body_mass_g"), failing_cell='df.groupby("species")["body_mass"].mean()',
    )  # fmt: skip
    yield task(
        "mass-in-kg", "change", "penguins",
        "Add a column mass_kg with the body mass in kilograms.",
        Expected(frame=penguins.assign(mass_kg=penguins.body_mass_g / 1000)),
    )  # fmt: skip
    yield task(
        "drop-unsexed", "change", "penguins",
        "Remove the penguins with no recorded sex from df.",
        Expected(frame=penguins.dropna(subset="sex")),
    )  # fmt: skip
    yield task(
        "eggs-2008", "messy column", "nests",
        "How many of the records have an egg date in 2008?",
        number((pd.to_datetime(nests["Date Egg"]).dt.year == 2008).sum()),
    )  # fmt: skip
    yield task(
        "full-clutch", "one step", "nests",
        "What percentage of the records have a completed clutch?",
        number(100 * (nests["Clutch Completion"] == "Yes").mean()),
    )  # fmt: skip
    yield task(
        "adelie-culmen", "messy column", "nests",
        "What is the mean culmen length of the Adelie penguins?",
        number(nests[nests.Species.str.startswith("Adelie")]["Culmen Length (mm)"].mean()),
    )  # fmt: skip
    yield task(
        "top-investor", "one step", "firms",
        "Which firm invested the most in total, and how much?",
        top(invested.sum(axis=1)),
    )  # fmt: skip
    yield task(
        "fastest-growth", "several steps", "firms",
        "Which firm's investment grew by the largest factor from 1935 to 1954?",
        top(invested[1954] / invested[1935], with_number=False),
    )  # fmt: skip
    yield task(
        "invest-value", "typed", "firms",
        "What is the Pearson correlation between investment and market value?",
        Expected(value=float(firms.invest.corr(firms.value))), answer_type="float",
    )  # fmt: skip
    yield task(
        "ibm-peak", "follow-up", "firms",
        ("What was IBM's mean investment?", "And its largest in any one year?"),
        number(invested.loc["IBM"].max()),
    )  # fmt: skip
    yield task(
        "capital-slope", "several steps", "firms",
        "Fit a straight line that predicts investment from capital. What is its slope?",
        number(firms.invest.cov(firms.capital) / firms.capital.var()),
    )  # fmt: skip
    yield task(
        "poor-states", "one step", "crime",
        "How many of the states have a poverty rate above 15?",
        number((crime.poverty > 15).sum()),
    )  # fmt: skip
    yield task(
        "most-violent", "one step", "crime",
        "Leaving out the District of Columbia, which state has the highest violent crime rate, and what is it?",
        Expected(**top(crime.set_index("state").violent.drop("District of Columbia")).as_json()),
    )  # fmt: skip
    yield task(
        "least-poor", "typed", "crime",
        "List the three states with the lowest poverty rate, the lowest first.",
        Expected(value=crime.nsmallest(3, "poverty").state.tolist()), answer_type="list[str]",
    )  # fmt: skip
    yield task(
        "and-on-series", "failed cell", "crime",
        "Why did that fail, and how many rows should it have given?",
        number(((crime.poverty > 16) & (crime.urban > 40)).sum()),
        failing_cell="df[df.poverty > 16 and df.urban > 40]",
    )  # fmt: skip
    yield task(
        "worst-year", "one step", "macro",
        "Which year had the highest mean unemployment?",
        number(macro.groupby("year").unemp.mean().idxmax()),
    )  # fmt: skip
    yield task(
        "gdp-growth", "several steps", "macro",
        "By what percentage did real GDP grow from the first quarter of 2000 to the first quarter of 2005?",
        number(100 * (gdp[2005, 1] / gdp[2000, 1] - 1)),
    )  # fmt: skip
    yield task(
        "gdp-falls", "several steps", "macro",
        "In how many quarters was real GDP lower than in the quarter before?",
        number((gdp.diff() < 0).sum()),
    )  # fmt: skip
    yield task(
        "co2-1990", "messy column", "mauna_loa",
        "What was the mean CO2 reading in 1990?",
        number(co2[co2.date.dt.year == 1990].co2.mean()),
    )  # fmt: skip
    yield task(
        "value-1954", "messy column", "accounts",
        "What was the total value of all the firms in 1954?",
        number(accounts[accounts.year == 1954].value.sum()),
    )  # fmt: skip
    yield task(
        "clean-value", "change", "accounts",
        "Turn the value column into numbers.",
        Expected(frame=accounts.assign(value=[float(f"{value:.2f}") for value in accounts.value])),
    )  # fmt: skip
