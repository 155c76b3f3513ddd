"""Translation speed on the CPU: the torch model and its exports, against CTranslate2 called directly."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import nmttrain
from benchmarks.context import BenchmarkContext
from benchmarks.measurement import measure_seconds, print_result
from nmttrain.inference.options import DecodingOptions

_TARGET_LANGUAGE = "fr"
_BEAM_SIZE = 5
_REPEAT_COUNT = 3
_BASELINE_NAME = "bare CTranslate2"


def measure_translation_speed(context: BenchmarkContext) -> None:
    """Print each system's best speed on Multi30k's test set, excluding start-up, and the export's greedy agreement."""
    run_directory = context.multi30k_run
    sources = [source for source, _ in context.multi30k_test_pairs]
    export_directory = nmttrain.export(run_directory, out=context.work / "export")
    int8_directory = nmttrain.export(run_directory, out=context.work / "export-int8", quantize="int8")
    translators = {
        "export": nmttrain.Translator.load(export_directory, "cpu"),
        "int8 export": nmttrain.Translator.load(int8_directory, "cpu"),
        "torch model": nmttrain.Translator.load(run_directory, "cpu"),
    }
    systems = {_BASELINE_NAME: _prepare_ctranslate2_call(translators["export"], sources)}
    for name, translator in translators.items():
        systems[name] = partial(translator.translate, sources, _TARGET_LANGUAGE, beam=_BEAM_SIZE)

    best_seconds = _measure_best_seconds(systems)
    for name, seconds in best_seconds.items():
        print_result(
            f"{name}, beam {_BEAM_SIZE}",
            f"{len(sources) / seconds:6,.0f} lines/s",
            f"{best_seconds[_BASELINE_NAME] / seconds:.0%} of bare",
        )
    agreement = _compute_greedy_agreement(translators["torch model"], translators["export"], sources)
    print_result("greedy output of the export equals torch's", f"{agreement:.1%}")


def _prepare_ctranslate2_call(translator: nmttrain.Translator, sources: Sequence[str]) -> Callable[[], object]:
    """Return a call of the exported `translator`'s CTranslate2 model that does no tokenization or detokenization."""
    source_ids, start_ids, _ = translator.prepare(sources, _TARGET_LANGUAGE)
    max_lengths = DecodingOptions().compute_max_lengths(source_ids.lengths, prefix_length=1)
    engine = translator.engine
    return partial(
        engine.translator.translate_batch,
        engine.convert_ids_to_tokens(source_ids),
        [[str(start_id)] for start_id in start_ids],
        beam_size=_BEAM_SIZE,
        max_decoding_length=int(max_lengths.max()),
        **engine.batching_options,
    )


def _measure_best_seconds(systems: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Return each system's minimum time. The repeats are interleaved, so that a change in load affects all alike."""
    timings = defaultdict(list)
    for _ in range(_REPEAT_COUNT):
        for name, translate_sources in systems.items():
            timings[name].append(measure_seconds(translate_sources))
    return {name: min(seconds) for name, seconds in timings.items()}


def _compute_greedy_agreement(first: nmttrain.Translator, second: nmttrain.Translator, sources: Sequence[str]) -> float:
    """Return the fraction of `sources` for which the two translators' greedy outputs are identical."""
    outputs = [translator.translate(sources, _TARGET_LANGUAGE, beam=1) for translator in (first, second)]
    return statistics.mean(first_text == second_text for first_text, second_text in zip(*outputs, strict=True))
