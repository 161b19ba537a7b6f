"""The providers' own clients, as their users call them. Run by mod.rs."""

import sys

import anthropic
import openai

scenario, url, text = sys.argv[1:]
ASK = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}


def clients(retries):
    return (
        openai.OpenAI(base_url=url + "/v1", api_key="k1", max_retries=retries),
        anthropic.Anthropic(base_url=url, api_key="k1", max_retries=retries),
    )


def stream():
    gpt, claude = clients(0)
    assert gpt.chat.completions.create(**ASK).choices[0].message.content == text
    # This common loop fails on a chunk that has usage and no choices.
    chunks = gpt.chat.completions.create(**ASK, stream=True)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == text
    options = {"include_usage": True}
    *_, last = gpt.chat.completions.create(**ASK, stream=True, stream_options=options)
    assert last.usage.completion_tokens == 3500

    assert gpt.responses.create(model="m", input="hello").output_text == text
    events = gpt.responses.create(model="m", input="hello", stream=True)
    assert "".join(getattr(event, "delta", "") for event in events) == text
    assert gpt.embeddings.create(model="m", input="hello").data[0].embedding == [0.5, -1]

    assert claude.messages.create(**ASK, max_tokens=5000).content[0].text == text
    with claude.messages.stream(**ASK, max_tokens=5000) as events:
        assert "".join(events.text_stream) == text


def wait():
    # Their own back-off is at most half a second, so one retry is enough only if they obey.
    gpt, claude = clients(1)
    gpt.chat.completions.create(**ASK)
    gpt.chat.completions.create(**ASK)
    claude.messages.create(**ASK, max_tokens=1)


def give_up():
    gpt, claude = clients(5)
    gpt.chat.completions.create(**ASK)
    for create, error in [
        (gpt.chat.completions.create, openai.RateLimitError),
        (claude.messages.create, anthropic.RateLimitError),
    ]:
        try:
            create(**ASK, max_tokens=1)
        except error:
            continue
        sys.exit("a spent quota admitted a request")


globals()[scenario]()
