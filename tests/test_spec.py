import pytest

from irt_stan.spec.file import read_spec
from tests.inputs import refused, write

DATA = '[data]\npath = "responses.csv"\n'
RULE = '[[items]]\nfamily = "pcm"\n'


def spec_of(folder, content):
    write(folder / "run.toml", content)
    return read_spec(folder)


def test_defaults_are_the_documented_ones(tmp_path):
    spec = spec_of(tmp_path, DATA + RULE)
    fit, gate = spec.fit, spec.fit.gate
    assert (spec.kind, spec.model.structure, spec.data.duplicates) == ("fit", "single", "refuse")
    assert (fit.method, fit.engine, fit.interval) == ("hmc", "auto", 0.95)
    assert (fit.chains, fit.draws, fit.max_draws) == (4, 500, 2000)
    assert (gate.min_ess, gate.max_rhat, gate.min_ebfmi) == (400, 1.01, 0.3)
    assert (gate.chance_share, gate.chance_rhat) == (0.01, 1.05)
    assert spec.items[0].clip == (0.001, 0.999)


def test_one_value_stands_for_a_list_and_keeps_its_type(tmp_path):
    settings = 'person = ["pupil", "term"]\nitem = "q"\nkeep = { a = true, b = [1, "007"] }\n'
    spec = spec_of(tmp_path, DATA + settings + RULE + "cuts = 0.5")
    assert (spec.data.person, spec.data.item) == (("pupil", "term"), ("q",))
    assert repr(spec.data.keep) == "{'a': (True,), 'b': (1, '007')}"
    assert spec.items[0].cuts == (0.5,)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_what_notepad_saves_is_read(tmp_path, encoding):
    text = 'label = "Année 1"\n' + DATA + RULE
    assert spec_of(tmp_path, text.replace("\n", "\r\n").encode(encoding)).label == "Année 1"


def test_letter_case_spaces_and_spellings_of_flags_make_no_difference(tmp_path):
    clean = """kind = "fit"
        label = "TRUE, or False"
        data = { path = "a/b.csv", keep = { Done = true, TRUE = [false, "True"] } }
        items = [{ family = "2pl", reversed = true }]
        fit = { method = "mml" }"""
    typed = """Kind = "Fit"
        LABEL = "TRUE, or False"  # it's True
        Data = { Path = 'a\\b.csv', " keep" = { Done = TRUE, TRUE = [False, "True"] } }
        Items = [{ Family = " 2PL", Reversed = 1 }]
        FIT = { method = "MML " }"""
    assert spec_of(tmp_path, typed) == spec_of(tmp_path, clean)


@pytest.mark.parametrize(
    ("text", "key", "hint"),
    [
        ('lable = "x"\n' + DATA + RULE, "lable", "Did you mean 'label'?"),
        (DATA + 'Respones = "x"\n' + RULE, "Respones", "Did you mean 'response'?"),
        (DATA + RULE + RULE + "cut = 0.5", "cut", "Did you mean 'cuts'?"),
        (DATA + RULE + '[modle]\nstructure = "single"', "modle", "Did you mean 'model'?"),
        (DATA + RULE + "[fit.gate]\nmin_es = 1", "min_es", "Did you mean 'min_ess'?"),
        (DATA + RULE + "[model]\nzzz = 1", "zzz", "Choose from 'structure'"),
        (DATA + RULE + "seed = 1", "seed", "belongs in [fit]"),
        (DATA + RULE + 'label = "x"', "label", "above every section"),
    ],
)
def test_an_unknown_key_is_refused_with_a_hint(tmp_path, text, key, hint):
    with refused("run.toml", f"unknown key {key!r}", hint):
        spec_of(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "fragments"),
    [
        (RULE, ["data", "required"]),
        (DATA, ["items", "required"]),
        (DATA + RULE + RULE + "cuts = [0.9, 0.8]", ["items 2", "increasing"]),
        (DATA + RULE + "cuts = [0.8, 0.8]", ["cuts", "twice"]),
        (DATA + RULE + "cuts = [nan]", ["cuts", "finite"]),
        (DATA + RULE + "cuts = 0.5\ncategories = 3", ["leave out `categories`"]),
        (DATA + RULE + "cuts = 0.5\nlowest = 1", ["leave out `lowest`"]),
        (DATA + RULE + "clip = [0, 0.9]", ["clip", "greater than 0"]),
        (DATA + RULE + '[fit]\nmethod = "nuts"', ["fit method", "'hmc'", "not 'nuts'"]),
        (DATA + RULE + "[fit]\nchains = 1", ["fit chains", "not 1"]),
        (DATA + RULE + '[fit]\nmethod = "mml"\nengine = "joint"', ['engine = "marginal"']),
        (DATA + "[[items]]\nfamily = “pcm”", ["not valid TOML", "line 4", "straight quotes"]),
        ('[data]\npath = "C:\\data\\x.csv"', ["not valid TOML", "line 2", "paths take /"]),
        ('[data]\npath = "data\\responses.csv"\n' + RULE, ["path", "backslash", "/"]),
        (DATA + 'Path = "b.csv"\n' + RULE, ["'path' is there twice"]),
    ],
)
def test_a_bad_spec_is_refused_with_its_place_and_cause(tmp_path, text, fragments):
    with refused("run.toml", *fragments):
        spec_of(tmp_path, text)


def test_a_folder_with_no_spec_says_how_to_make_one(tmp_path):
    with refused("has no run.toml", "irt-stan fit"):
        read_spec(tmp_path)


def test_the_name_of_a_file_stays_as_typed_and_other_text_is_as_in_tables(tmp_path):
    (tmp_path / "e\u0301\xa0.csv").touch()
    text = '[data]\npath\xa0= "e\u0301\xa0.csv"\nkeep = { a = "Zoe\u0308" }\n'
    data = spec_of(tmp_path, text + RULE).data
    assert (data.path, data.keep) == ("e\u0301\xa0.csv", {"a": ("Zoë",)})
