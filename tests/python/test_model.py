"""Generating, embedding and tokenizing. Expected values are those of transformers, PEFT and sentence-transformers."""

import json
import math

import numpy as np
import pytest
from models import CHAT, EXPECTED, FIXTURES, GREEDY, PEFT, QUESTION, command_json, copy_of_chat

import treadle

ENCODERS = json.loads((FIXTURES / "encoders/expected.json").read_text())
ASK = [{"role": "user", "content": QUESTION}]
SCHEMA = {
    "type": "object",
    "properties": {"unit": {"enum": ["°C", "K"]}, "ok": {"type": "boolean"}},
    "required": ["unit", "ok"],
    "additionalProperties": False,
}
TOOL = {"name": "measure", "description": "Reads the gauge", "parameters": SCHEMA}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return treadle.Model(copy_of_chat(tmp_path_factory.mktemp("long"), max_position_embeddings=2048), threads=1)


def test_a_question_messages_text_and_ids_all_get_transformers_answer(model):
    rendered = model.tokenizer.render(ASK)
    answers = [model.chat(QUESTION, **GREEDY), model.chat(ASK, **GREEDY), model.generate(rendered, **GREEDY)]
    answers += [model.generate(kind(EXPECTED["prompt_tokens"]), **GREEDY) for kind in (list, tuple, np.array)]
    for answer in answers:
        assert (answer.prompt_tokens, answer.tokens) == (EXPECTED["prompt_tokens"], EXPECTED["tokens"])
    assert answers[0].text == str(answers[0]) == EXPECTED["text"]
    assert (answers[0].finish_reason, answers[0].device[:3]) == ("length", "cpu")


@pytest.mark.parametrize("length", range(len(EXPECTED["tokens"]) + 1))
def test_a_stream_joins_to_the_whole_answer_wherever_it_ends(model, length):
    stream = model.chat(QUESTION, stream=True, temperature=0, max_tokens=length)
    pieces = list(stream)
    assert [piece.token for piece in pieces] == EXPECTED["tokens"][:length]
    assert "".join(map(str, pieces)) == stream.result().text == model.tokenizer.decode(EXPECTED["tokens"][:length])
    assert list(stream) == []


def test_closing_a_stream_keeps_what_it_has(model):
    with model.chat(QUESTION, stream=True, temperature=0) as stream:
        next(stream)
    assert (stream.result().finish_reason, stream.result().tokens) == ("cancelled", EXPECTED["tokens"][:1])


def test_sampling_options_mean_what_the_commands_flags_do(model):
    options = {"temperature": 0.9, "top_k": 30, "top_p": 0.9, "min_p": 0.01, "seed": 5, "max_tokens": 40}
    options |= {"repetition_penalty": 1.2, "frequency_penalty": 0.3, "presence_penalty": 0.2}
    flags = [part for key, value in options.items() for part in ("--" + key.replace("_", "-"), value)]
    printed = command_json("run", CHAT, "--prompt", QUESTION, "--logit-bias", "70=3", "--ignore-eos", *flags)
    assert model.chat(QUESTION, logit_bias={70: 3}, ignore_eos=True, **options).tokens == printed["tokens"]


def test_the_seed_of_an_answer_repeats_it(model):
    answers = [model.chat(QUESTION, temperature=1, max_tokens=8) for _ in range(8)]
    assert len({answer.seed for answer in answers}) == 8
    assert [model.chat(QUESTION, temperature=1, max_tokens=8, seed=each.seed).tokens for each in answers] == [
        answer.tokens for answer in answers
    ]


def test_a_stop_string_is_left_out(model):
    answer = model.chat(QUESTION, stop="lue", **GREEDY)
    assert (answer.text, answer.finish_reason) == (EXPECTED["text"].partition("lue")[0], "stop")


def test_log_probabilities_of_an_answer_are_those_of_the_same_tokens_in_a_prompt(model):
    answer = model.chat(QUESTION, logprobs=3, **GREEDY)
    scored = model.generate(answer.prompt_tokens + answer.tokens, max_tokens=0, prompt_logprobs=3).prompt_logprobs
    assert [each.token for each in answer.logprobs] == EXPECTED["tokens"]
    assert answer.logprobs == scored[-len(answer.tokens) :]
    assert all(each.top[0] == (each.token, each.logprob) and len(each.top) == 3 for each in answer.logprobs)
    assert next(model.chat(QUESTION, stream=True, logprobs=3, **GREEDY)).logprobs == answer.logprobs[0]


def test_a_batch_answers_as_its_members_do_alone(model):
    questions = [f"{'so ' * index}why?" for index in range(70)] + [QUESTION]  # more than run at once
    answers = model.chat_batch(iter(questions), **GREEDY)
    assert answers[-1].tokens == EXPECTED["tokens"]
    assert [answer.tokens for answer in answers] == [model.chat(each, **GREEDY).tokens for each in questions]
    assert model.generate_batch(["a", EXPECTED["prompt_tokens"]], **GREEDY)[1].tokens == EXPECTED["tokens"]
    assert model.generate_batch([]) == []


@pytest.mark.parametrize("seed", range(4))
def test_a_schema_holds_for_chat_and_plain_text(model, seed):
    class Described:
        @classmethod
        def model_json_schema(cls):
            return SCHEMA

    for answer in (model.chat("?", schema=SCHEMA, seed=seed), model.generate("?", schema=Described, seed=seed)):
        assert answer.json() in [{"unit": unit, "ok": ok} for unit in ("°C", "K") for ok in (True, False)]
    with pytest.raises(treadle.InvalidDataError, match="max_tokens"):
        model.chat("?", schema=SCHEMA, max_tokens=2).json()


@pytest.mark.parametrize("tool", [TOOL, {"type": "function", "function": TOOL}])
def test_a_tool_is_called_and_its_result_goes_back(model, tool):
    asked = {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False, "seed": 1}
    answer = model.chat(ASK, **asked)
    (call,) = answer.tool_calls
    assert (answer.finish_reason, call.name, sorted(call.arguments)) == ("tool_calls", "measure", ["ok", "unit"])

    history = [*ASK, answer.message, {"role": "tool", "tool_call_id": call.id, "content": "21 degrees"}]
    prompt = model.tokenizer.decode(model.chat(history, tools=[tool], max_tokens=1).prompt_tokens)
    assert prompt.index("Reads the gauge") < prompt.index(f'"unit":"{call.arguments["unit"]}"') < prompt.index("21 deg")

    cut = model.chat(ASK, max_tokens=len(answer.tokens) // 2, **asked)
    assert cut.finish_reason == "length"
    assert "tool_calls" not in cut.message


def test_reasoning_is_kept_apart_from_the_answer(tmp_path):
    folder = copy_of_chat(tmp_path)
    (folder / "chat_template.jinja").write_text((FIXTURES / "replies/qwen_xml.jinja").read_text())
    model = treadle.Model(folder, threads=1)
    stream = model.chat("?", stream=True, schema=SCHEMA, thinking_token_budget=10, seed=2)
    pieces, answer = list(stream), stream.result()
    assert "".join(piece.reasoning for piece in pieces) == answer.reasoning == answer.message["reasoning_content"] != ""
    assert "".join(piece.text for piece in pieces) == answer.text
    assert sorted(answer.json()) == ["ok", "unit"]
    assert model.chat("?", reasoning_effort="none", max_tokens=20, seed=2).reasoning == ""


def test_a_request_chooses_among_adapters():
    model = treadle.Model(CHAT, adapter=[FIXTURES / "adapters" / name for name in ("pirate", "poet")], draft=CHAT)
    assert model.adapters == ["pirate", "poet"]
    for name, expected in [(None, PEFT["pirate"]), ("poet", PEFT["poet"]), ("", EXPECTED)]:
        assert model.chat(QUESTION, adapter=name, temperature=0, max_tokens=8).tokens == expected["tokens"][:8]
    with pytest.raises(treadle.NotFoundError, match="bard"):
        model.chat(QUESTION, adapter="bard")


def test_loading_options_mean_what_the_commands_flags_do():
    notes = []
    model = treadle.Model(CHAT, quantize="Q4_0", kv_type="f16", context=100, on_note=notes.append)
    flags = ["--quantize", "q4_0", "--kv-type", "f16", "--context", 100, "--temperature", 0, "--ignore-eos"]
    answer = model.chat(QUESTION, temperature=0, ignore_eos=True)
    assert answer.tokens == command_json("run", CHAT, "--prompt", QUESTION, *flags)["tokens"]
    assert answer.tokens != treadle.Model(CHAT, context=100).chat(QUESTION, temperature=0, ignore_eos=True).tokens
    assert len(answer.prompt_tokens + answer.tokens) == model.context == 100
    assert any("cpu" in note for note in notes)


def test_a_model_without_a_tokenizer_takes_only_ids():
    model = treadle.Model(FIXTURES / "models/llama", threads=1)
    assert len(model.generate([1, 2, 3], max_tokens=4, ignore_eos=True).tokens) == 4
    for call in (lambda: model.generate("a"), lambda: model.chat("a"), lambda: model.tokenizer.encode("a")):
        with pytest.raises(treadle.Error, match="no tokenizer"):
            call()


def test_encoders_embed_rank_and_classify():
    sentences = ENCODERS["sentences"]
    bert = treadle.Model(FIXTURES / "encoders/bert", threads=1)
    rows = bert.embed(sentences)
    assert rows.dtype == np.float32
    np.testing.assert_allclose(rows, ENCODERS["bert"], atol=1e-4)
    np.testing.assert_allclose(bert.embed(sentences[1]), ENCODERS["bert"][1], atol=1e-4)
    assert bert.embed([]).shape == (0, rows.shape[1])

    adapted = treadle.Model(FIXTURES / "encoders/bert", adapter=FIXTURES / "adapters/bert")
    assert math.dist(adapted.embed(PEFT["bert"]["text"]), PEFT["bert"]["embedding"]) < 2e-3
    scores = treadle.Model(FIXTURES / "encoders/bert_ranker").rerank(sentences[0], sentences[1:4])
    np.testing.assert_allclose(scores, ENCODERS["bert_ranker"], atol=1e-4)
    labeller = treadle.Model(FIXTURES / "encoders/xlm_labeller")
    np.testing.assert_allclose(labeller.classify(sentences), ENCODERS["xlm_labeller"], atol=1e-4)
    assert len(labeller.labels) == len(ENCODERS["xlm_labeller"][0])


def test_an_encoder_cuts_a_text_only_when_asked_and_does_not_generate(model):
    bert = treadle.Model(FIXTURES / "encoders/bert", context=8)
    with pytest.raises(treadle.LimitError, match="truncate"):
        bert.embed(["a " * 9])
    np.testing.assert_array_equal(bert.embed("a " * 9, truncate=True), bert.embed("a " * 6))
    for call in (lambda: bert.chat("a"), lambda: model.embed("a")):
        with pytest.raises(treadle.UnsupportedError, match="encoder"):
            call()


def test_a_tokenizer_loads_alone():
    tokenizer = treadle.Tokenizer(CHAT)
    assert tokenizer.encode(tokenizer.render(ASK), add_special=False) == EXPECTED["prompt_tokens"]
    assert tokenizer.decode(np.array(EXPECTED["tokens"])) == EXPECTED["text"]
    text = "né\0 🧵"
    assert b"".join(map(tokenizer.piece, tokenizer.encode(text, add_special=False))) == text.encode()
    described = json.loads((CHAT / "tokenizer.json").read_text())
    ids = described["model"]["vocab"] | {token["content"]: token["id"] for token in described["added_tokens"]}
    assert len(tokenizer) == max(ids.values()) + 1
    assert tokenizer.eos == ids[json.loads((CHAT / "tokenizer_config.json").read_text())["eos_token"]]


def test_deterministic_takes_the_cpu_and_says_so_once():
    notes = []
    assert treadle.Model(CHAT, deterministic=True, on_note=notes.append).device.startswith("cpu")
    assert sum("deterministic" in note for note in notes) == 1


def test_a_range_is_a_list_of_ids(model):
    assert model.generate(range(5, 8), max_tokens=1).prompt_tokens == [5, 6, 7]


def test_a_number_that_was_cut_off_is_no_value(model):
    answer = model.chat("?", schema={"enum": [10**15]}, max_tokens=2, temperature=0)
    assert answer.text.strip().isdigit()
    with pytest.raises(treadle.InvalidDataError, match="lack digits"):
        answer.json()
