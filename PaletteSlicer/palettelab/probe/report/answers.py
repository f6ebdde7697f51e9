"""The sentences that a probe's report opens with."""

from collections.abc import Iterator, Mapping, Sequence
from math import isnan

from palettelab.probe.findings import REFERENCE, Findings, Test
from palettelab.probe.protocol import Target
from palettelab.probe.scores import DEPENDENCE, chance
from palettelab.report.wording import count, listed, p_value
from palettelab.stats.paired import ALPHA

FEW_SUBJECTS = 100
TOO_GOOD = 0.99


def measure(target: Target) -> str:
    return "balanced accuracy" if target.classes else "MAE"


def scale(target: Target) -> float:
    return 100 if target.classes else 1


def shown(target: Target, value: float, signed: bool = False) -> str:
    """A score, or with `signed` a difference. An error has three digits at the size of its chance."""
    if isnan(value):
        return "none"
    digits = 1 if target.classes else max(0, 2 - int(f"{chance(target):e}".partition("e")[2]))
    return f"{scale(target) * value:{'+' * signed}.{digits}f}" + "%" * bool(target.classes and not signed)


def answers(findings: Sequence[Findings]) -> list[str]:
    lines = [_headline(findings)] if any(found.tests_of(REFERENCE) for found in findings) else []
    for found in findings:
        where = _where(found, findings)
        targets = [target for target in found.dataset.targets if not target.part_of and found.of(target)]
        if len(found.dataset.sets) > 1:
            lines += [where + _best(found, target) for target in targets]
        elif targets:
            name = found.dataset.reference
            scores = (
                f"{target.name} with {'a' if target.classes else 'an'} {measure(target)} of "
                f"{shown(target, found.of(target)[name].score)} (chance {shown(target, chance(target))})"
                for target in targets
            )
            lines.append(f"{where}The features '{name}' predict {listed(scores)}.")
    return lines


def cautions(findings: Sequence[Findings], failures: Mapping[str, str]) -> Iterator[str]:
    if failures:
        title, reason = next(iter(failures.items()))
        yield f"{count(len(failures), 'task')} failed, so some scores are missing. {title}: {reason}"
    tests, permutations = findings[0].family_size(REFERENCE), findings[0].manifest.protocol.permutations
    if tests / (permutations + 1) >= ALPHA:
        yield f"With {permutations:,} permutations, none of {tests} corrected tests can pass. Ask for more."
    for found in findings:
        for caution in (*found.dataset.cautions, *_doubts(found)):
            yield _where(found, findings) + caution


def _where(found: Findings, findings: Sequence[Findings]) -> str:
    return f"{found.dataset.name}: " * (len(findings) > 1)


def _headline(findings: Sequence[Findings]) -> str:
    tests = [(found, test) for found in findings for test in found.tests_of(REFERENCE)]
    references = {test.against for _, test in tests}
    reference = references.pop() if len(references) == 1 else "the reference"
    wins: dict[str, list[str]] = {}
    for found, test in tests:
        if test.verdict > 0:
            place = f" in {found.dataset.name}" * (len(findings) > 1)
            wins.setdefault(test.features, []).append(test.target.name + place)
    worse, better = (sum(test.verdict == verdict for _, test in tests) for verdict in (-1, 1))
    tally = f"Of {count(len(tests), 'comparison')}: {better} better, {worse} worse, "
    tally += f"{len(tests) - better - worse} undecided."
    if not wins:
        return f"No features were shown to beat {reference}. {tally}"
    winners = "; ".join(f"{name} on {listed(targets, 4)}" for name, targets in wins.items())
    return f"Better than {reference}: {winners}. {tally}"


def _best(found: Findings, target: Target) -> str:
    scores = {name: shown(target, one.score) for name, one in found.of(target).items()}
    if not (tests := found.tests_of(REFERENCE, target)):
        return f"For {target.name}, {listed(f'{name} scores {own}' for name, own in scores.items())}."
    best: Test = max(tests, key=lambda test: test.result.delta * (1 if target.classes else -1))
    verdict = ("cannot be told from", "is better than", "is worse than")[best.verdict]
    rest = f", the best of {len(tests)}," * (len(tests) > 1)
    return (
        f"For {target.name}, {best.features}{rest} {verdict} {best.against}: {measure(target)} "
        f"{scores[best.features]} against {scores[best.against]}, corrected {p_value(best.p_bonferroni)}."
    )


def _doubts(found: Findings) -> Iterator[str]:
    dataset = found.dataset
    for (name, _), one in found.outcomes.items():
        best = one.score if one.target.classes else 1 - one.score / (chance(one.target) or 1)
        if best > TOO_GOOD:
            yield f"{name} predicts {one.target.name} almost perfectly. Check that no column gives it away."
    useless = [
        target.name
        for target in dataset.targets
        if (scores := [one.score for one in found.of(target).values()])
        and (max(scores) <= chance(target) if target.classes else min(scores) >= chance(target))
    ]
    if useless:
        yield f"No features predict {listed(useless)} better than chance."
    if lacking := list(dict.fromkeys(one.name for one in dataset.left_out if one.kind == "subject")):
        yield f"Left out for lack of data: {count(len(lacking), 'subject')} ({listed(lacking, 4)})."
    if copies := [one.name for one in dataset.left_out if one.reason.startswith("a copy")]:
        yield f"Left out of the features as copies of a target: {listed(copies)}."
    if (subjects := len(set(dataset.subjects))) < FEW_SUBJECTS:
        yield f"With {subjects} subjects the scores are rough, and only a large difference can be shown."
    # The farthest that n groups' sum can lie from zero is √n of its standard deviations.
    if (
        dataset.group_by
        and found.tests
        and (groups := min(test.result.n for test in found.tests)) < 5 * DEPENDENCE
    ):
        yield f"The tests swap whole groups of {dataset.group_by}, and {groups} are too few to decide."
