"""Write the demo sample by combining model-written phrases. Run it from any directory: python data/make_sample.py"""

import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

LANGUAGES = ("en", "fr", "de")
SEED = 0
SENTENCE_DRAW_COUNT = 5000
DEFINITE_PROBABILITY = 0.5
ADJECTIVE_PROBABILITY = 0.6
ADVERBIAL_PROBABILITY = 0.55
WEATHER_PROBABILITY = 0.1
# Each split's languages, and its range of the shuffled distinct sentences.
SPLITS = {
    "test": (LANGUAGES, slice(0, 200)),
    "valid": (LANGUAGES, slice(200, 300)),
    "en-fr": (("en", "fr"), slice(300, 1800)),
    "en-de": (("en", "de"), slice(1800, 3300)),
}


class Phrase(NamedTuple):
    """The same text in each language."""

    en: str
    fr: str
    de: str


class Noun(NamedTuple):
    """A noun in each language, with its genders: m, f or n."""

    en: str
    fr: str
    de: str
    french_gender: str
    german_gender: str


class Adjective(NamedTuple):
    """An adjective in each language. `fr` is the masculine form, and `de` is the uninflected stem."""

    en: str
    fr: str
    de: str
    french_feminine: str


def parse_table[Row](row_type: Callable[..., Row], text: str) -> list[Row]:
    """Parse `text`, whose rows are separated by semicolons or newlines, and whose cells are separated by `|`."""
    lines = text.replace(";", "\n").strip().splitlines()
    return [row_type(*(cell.strip() for cell in line.split("|"))) for line in lines]


SUBJECTS = parse_table(
    Phrase,
    """
    my brother | mon frère | mein Bruder; my sister | ma sœur | meine Schwester
    my father | mon père | mein Vater; my mother | ma mère | meine Mutter
    our neighbour | notre voisin | unser Nachbar; our friend | notre ami | unser Freund
    the teacher | le professeur | der Lehrer; the doctor | le médecin | der Arzt
    the child | l'enfant | das Kind; the man | l'homme | der Mann; the woman | la femme | die Frau
    the girl | la fille | das Mädchen; the boy | le garçon | der Junge; the baker | le boulanger | der Bäcker
    Marie | Marie | Marie; Omar | Omar | Omar; he | il | er; she | elle | sie
""",
)
VERBS = parse_table(
    Phrase,
    """
    buys | achète | kauft; sells | vend | verkauft; finds | trouve | findet; sees | voit | sieht
    wants | veut | will; draws | dessine | zeichnet; repairs | répare | repariert; washes | lave | wäscht
    hides | cache | versteckt; chooses | choisit | wählt; forgets | oublie | vergisst; shows | montre | zeigt
""",
)
NOUNS = parse_table(
    Noun,
    """
    car | voiture | Auto | f | n; bicycle | vélo | Fahrrad | m | n; book | livre | Buch | m | n
    table | table | Tisch | f | m; chair | chaise | Stuhl | f | m; hat | chapeau | Hut | m | m
    shirt | chemise | Hemd | f | n; bag | sac | Tasche | m | f; boat | bateau | Boot | m | n
    lamp | lampe | Lampe | f | f; door | porte | Tür | f | f; phone | téléphone | Telefon | m | n
    coat | manteau | Mantel | m | m; cup | tasse | Tasse | f | f; key | clé | Schlüssel | f | m
""",
)
ADJECTIVES = parse_table(
    Adjective,
    """
    red | rouge | rot | rouge; green | vert | grün | verte; blue | bleu | blau | bleue
    black | noir | schwarz | noire; white | blanc | weiß | blanche; yellow | jaune | gelb | jaune
    small | petit | klein | petite; big | grand | groß | grande; pretty | joli | hübsch | jolie
    heavy | lourd | schwer | lourde
""",
)
LOCATIONS = parse_table(
    Phrase,
    """
    in the garden | dans le jardin | im Garten; in the kitchen | dans la cuisine | in der Küche
    at the market | au marché | auf dem Markt; at the station | à la gare | am Bahnhof
    in the village | dans le village | im Dorf; near the river | près de la rivière | am Fluss
    in Paris | à Paris | in Paris; in Dakar | à Dakar | in Dakar
    behind the house | derrière la maison | hinter dem Haus
""",
)
TIMES = parse_table(
    Phrase,
    """
    today | aujourd'hui | heute; tomorrow | demain | morgen; now | maintenant | jetzt
    tonight | ce soir | heute Abend; every day | chaque jour | jeden Tag; on Monday | lundi | am Montag
""",
)
WEATHER_CLAUSES = parse_table(
    Phrase,
    """
    it is nice | il fait beau | es ist schön; it is cold | il fait froid | es ist kalt
    it is hot | il fait chaud | es ist heiß; it is dark | il fait sombre | es ist dunkel
""",
)
EMPTY_PHRASE = Phrase("", "", "")
FRENCH_PRENOMINAL_ADJECTIVES = {"petit", "grand", "joli"}


class Determiner(NamedTuple):
    """An article's forms by gender, and the German adjective endings after it. German forms are accusative."""

    english: str
    french: dict[str, str]
    german: dict[str, str]
    german_adjective_endings: dict[str, str]


DEFINITE_ARTICLE = Determiner(
    english="the",
    french={"m": "le", "f": "la"},
    german={"m": "den", "f": "die", "n": "das"},
    german_adjective_endings={"m": "en", "f": "e", "n": "e"},
)
INDEFINITE_ARTICLE = Determiner(
    english="a",
    french={"m": "un", "f": "une"},
    german={"m": "einen", "f": "eine", "n": "ein"},
    german_adjective_endings={"m": "en", "f": "e", "n": "es"},
)


def sample_noun_phrase(rng: random.Random) -> Phrase:
    """Return a direct object: an article, an optional adjective and a noun, in agreement."""
    noun = rng.choice(NOUNS)
    article = DEFINITE_ARTICLE if rng.random() < DEFINITE_PROBABILITY else INDEFINITE_ARTICLE
    nominal = Phrase(noun.en, noun.fr, noun.de)
    if rng.random() < ADJECTIVE_PROBABILITY:
        nominal = attach_adjective(noun, rng.choice(ADJECTIVES), article)
    return Phrase(
        en=f"{article.english} {nominal.en}",
        fr=f"{article.french[noun.french_gender]} {nominal.fr}",
        de=f"{article.german[noun.german_gender]} {nominal.de}",
    )


def attach_adjective(noun: Noun, adjective: Adjective, article: Determiner) -> Phrase:
    """Return `noun` with `adjective`, inflected to follow `article`, which is not included."""
    french_adjective = adjective.french_feminine if noun.french_gender == "f" else adjective.fr
    if adjective.fr in FRENCH_PRENOMINAL_ADJECTIVES:
        french = f"{french_adjective} {noun.fr}"
    else:
        french = f"{noun.fr} {french_adjective}"
    german_ending = article.german_adjective_endings[noun.german_gender]
    return Phrase(f"{adjective.en} {noun.en}", french, f"{adjective.de}{german_ending} {noun.de}")


def sample_adverbial(rng: random.Random, phrases: Sequence[Phrase]) -> Phrase:
    """Return one of `phrases` with `ADVERBIAL_PROBABILITY`, and otherwise the empty phrase."""
    return rng.choice(phrases) if rng.random() < ADVERBIAL_PROBABILITY else EMPTY_PHRASE


def sample_sentence(rng: random.Random) -> Phrase:
    """Return a weather clause or a transitive clause, with an optional location and time."""
    location = sample_adverbial(rng, LOCATIONS)
    time = sample_adverbial(rng, TIMES)
    if rng.random() < WEATHER_PROBABILITY:
        clause = rng.choice(WEATHER_CLAUSES)
        constituents = [clause, location, time]
        subject_and_verb, _, predicate = clause.de.rpartition(" ")
        german_constituents = [subject_and_verb, time.de, location.de, predicate]
    else:
        subject = rng.choice(SUBJECTS)
        verb = rng.choice(VERBS)
        direct_object = sample_noun_phrase(rng)
        constituents = [subject, verb, direct_object, location, time]
        german_constituents = [subject.de, verb.de, time.de, direct_object.de, location.de]
    return Phrase(
        en=format_sentence(phrase.en for phrase in constituents),
        fr=format_sentence(phrase.fr for phrase in constituents),
        de=format_sentence(german_constituents),
    )


def format_sentence(constituents: Iterable[str]) -> str:
    """Join the non-empty `constituents`, capitalize the first letter, and append a period."""
    text = " ".join(filter(None, constituents))
    return f"{text[0].upper()}{text[1:]}."


def build_dictionary(language: str) -> list[str]:
    """Return sorted lines of an English word and its translation into `language`, from each phrase's last word."""
    single_word_times = [time for time in TIMES if all(" " not in text for text in time)]
    lines = set()
    for phrase in [*SUBJECTS, *VERBS, *NOUNS, *ADJECTIVES, *LOCATIONS, *WEATHER_CLAUSES, *single_word_times]:
        english_word = phrase.en.split()[-1].lower()
        translation = getattr(phrase, language).split()[-1].lower().removeprefix("l'")
        if english_word != translation:
            lines.add(f"{english_word} {translation}")
    return sorted(lines)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main() -> None:
    """Write the splits and the dictionaries to this script's directory."""
    rng = random.Random(SEED)
    output_directory = Path(__file__).parent
    sentences = list(dict.fromkeys(sample_sentence(rng) for _ in range(SENTENCE_DRAW_COUNT)))
    rng.shuffle(sentences)
    for name, (languages, sentence_range) in SPLITS.items():
        for language in languages:
            lines = (getattr(sentence, language) for sentence in sentences[sentence_range])
            write_lines(output_directory / f"{name}.{language}", lines)
    for language in ("fr", "de"):
        write_lines(output_directory / f"dictionary.en-{language}.txt", build_dictionary(language))


if __name__ == "__main__":
    main()
