"""Writes the paragraph for a paper's methods. It states only what the records show, and names what they can't."""

import datetime
import json
from collections.abc import Iterator, Sequence
from typing import Any

from ...journal.map_record import RecordedSetup
from ...text import plural
from ...types.cost import dollars
from ..provenance import Provenance
from ..result_list import ResultList
from . import display
from .classes import label_fields, name_of
from .truth import Checked

_TO_ADD = (
    "[To add: the purpose of the labels; {}how personal data in the items were handled; "
    "where the code is shared; funding and competing interests.]"
)


class Paragraph(str):
    """Text that a notebook shows as prose."""

    __slots__ = ()

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return f'<p style="white-space:pre-wrap;max-width:52em">{display.text(self)}</p>'


def paragraph(results: ResultList, made: Provenance, checks: str) -> Paragraph:
    sentences = [
        made.caveat,
        *_models(results, made),
        *_setups(made),
        *_question(made),
        *_outcomes(results, made),
        checks or "No check against people's labels is reported here.",
        *_edits(results),
        _TO_ADD.format("who gave the reference labels, and how; " if checks else ""),
    ]
    return Paragraph(" ".join(filter(None, sentences)))


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _day(milliseconds: int) -> str:
    return datetime.datetime.fromtimestamp(min(max(milliseconds / 1000, 0), 4e9), datetime.UTC).date().isoformat()


def _models(results: ResultList, made: Provenance) -> Iterator[str]:
    asked = sum(model is not None for _, _, model in results._outcomes)
    items = plural(asked, "item") if asked == len(results) else f"{asked:,} of {plural(len(results), 'item')}"
    if made.times is None:
        yield "No item has been put to a model."
        return
    first, last = map(_day, made.times)
    when = f"on {first}" if first == last else f"between {first} and {last}"
    if len(made.models) == 1:
        models = f"model {next(iter(made.models))}"
    else:
        models = "models " + _joined([f"{name} ({plural(count, 'answer')})" for name, count in made.models.items()])
    yield f"We put {items} to the language {models} {when} (UTC), to label them automatically."


def _setups(made: Provenance) -> Iterator[str]:
    described = {_setup_in_words(setup): count for setup, count in made.setups.items()}
    for words, count in sorted(described.items()):
        subject = f"Of the answers, {count:,} {'was' if count == 1 else 'were'}"
        yield f"{'The answers were' if len(described) == 1 else subject} {words}."
    if made.effort:
        yield f'We asked for the reasoning effort "{made.effort}".'


def _setup_in_words(setup: RecordedSetup | None) -> str:
    if setup is None:
        return "recorded without their settings or means of access"
    access = ["by squilla_nb", setup.version, "as a batch job" if setup.is_batch else "", setup.access]
    settings = f"the settings {setup.fields} and otherwise the defaults" if setup.fields else "the default settings"
    masks = ", and with any detected keys and passwords masked" if setup.masks_secrets else ""
    return f"obtained {' '.join(filter(None, access))}, with {settings}{masks}"


def _question(made: Provenance) -> Iterator[str]:
    tools = f"the tools {_joined(made.tools)}" if made.tools else "no tools"
    yield f"Each item was asked in a conversation of its own, with no memory of the others and {tools}."
    yield f"The system prompt was “{made.system}”." if made.system else "There was no system prompt."
    yield f"The prompt, with each item filled in, was “{made.prompt}”."
    if made.schema is None:
        yield "Replies were used as they came."
        return
    classes = label_fields(made.schema).get("value")
    schema = f"the JSON Schema {json.dumps(made.schema, ensure_ascii=False)}"
    allowed = (
        f"the values {_joined([json.dumps(value, ensure_ascii=False) for value in classes])}" if classes else schema
    )
    yield (
        f"A closing instruction asked for JSON, limited to {allowed}. "
        "A reply that did not fit was sent back for correction, at most twice."
    )


def _outcomes(results: ResultList, made: Provenance) -> Iterator[str]:
    rates = [rate for rate in results._consistency or () if rate is not None]
    if rates:
        ties = f", or the first of those that tied ({plural(made.ties, 'item')})" if made.ties else ""
        yield (
            f"Each item was asked {made.repeat} times and given its commonest answer{ties}; "
            f"on average {display.percent(sum(rates) / len(rates))} of an item's requests gave that answer."
        )
    failed = sum(bool(error and model) for error, _, model in results._outcomes)
    yield f"The model gave no usable answer for {plural(failed, 'item')}." if failed else "No item failed."
    costs = [cost for error, cost, model in results._outcomes if model and (cost is not None or not error)]
    if costs and None not in costs:
        yield f"These answers cost {dollars(sum(filter(None, costs)))}, by their tokens and prices."


def _edits(results: ResultList) -> Iterator[str]:
    edited = set(results._edited())
    if corrected := results._corrected:
        changed = len(edited & corrected.keys())
        yield f"In the final data, {plural(len(corrected), 'item')} took the reference label, changing {changed:,}."
    if by_hand := len(edited - corrected.keys()):
        yield f"We changed {plural(by_hand, 'answer')} afterwards."


def checks(checked: Checked) -> str:
    """Return the sentences on the validation and the corrected shares."""
    from .agreement import agreement
    from .shares import shares
    from .statistics import FEWEST_FOR_NORMAL, FEWEST_TO_CORRECT

    found = agreement(checked)
    what = f'the field "{checked.column.field}"' if checked.column.field else "the model's answers"
    accuracy = " to ".join(map(display.percent, found.accuracy_interval))
    kappa = " to ".join(map(display.number, found.kappa_interval))
    unanswered = f" The model had not answered {found.failed:,} of those." if found.failed else ""
    estimates = [
        f"{name_of(label)} {display.percent(estimate)} ({display.percent(low)} to {display.percent(high)}; "
        f"uncorrected {display.percent(raw)})"
        for label, raw, estimate, low, high in shares(checked).itertuples(name=None)
    ]
    run = checked.column.run
    count = len(checked.labels_of_run)
    if count >= len(run):
        method = "the reference labels alone, which cover every item"
    elif count < FEWEST_TO_CORRECT:
        method = "the reference labels alone, with Clopper-Pearson intervals"
    else:
        method = (
            "prediction-powered inference (PPI++), for each class against the rest, with a finite-population "
            "correction and one pseudo-observation added to each cell of the variance's table"
        )
        method += ", and Student's t" if count < FEWEST_FOR_NORMAL else ""
    method += ", within the bounds that the checked items set" if count < len(run) else ""
    return (
        f"We checked {what} against reference labels for {_sample(checked)}.{unanswered} "
        f"On {plural(found.n, 'item')}, accuracy was {display.percent(found.accuracy)} (95% Wilson interval "
        f"{accuracy}) and Cohen's kappa {display.number(found.kappa)} (95% interval {kappa}). "
        f"The classes' shares of the {plural(len(run), 'item')} were estimated by {method}. "
        f"With 95% intervals, they are {_joined(estimates)}."
    )


def _sample(checked: Checked) -> str:
    items = plural(len(checked.labels_of_run), "item")
    draw = checked.draw
    if checked.labels.keys() >= set(checked.column.run):
        return f"all {items}"
    if draw is None:
        return f"{items}, which are not known to be a random sample, though the intervals assume one"
    flaws = [f"{draw.passed_over:,} more were drawn and left unlabelled"] if draw.passed_over else []
    flaws += ["drawn before some of the items were added, so not a random sample of them all"] if draw.missing else []
    return (
        f"{items} drawn at random ({'; '.join([f'seed {draw.seed}', *flaws])}) into a sheet without the model's answers"
    )
