import json

import pytest
from mcp_types import CreateMessageRequestParams, ElicitRequestFormParams, InputRequiredResult

from tests.support.line_client import ERAS, LEGACY, MODERN
from tests.support.scripted_session import fault, opened, text_of

in_each_era = pytest.mark.parametrize("era", ERAS)
SAMPLED = {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Hello there"}}
ON_SAMPLING = {"point": "mcp.sampling"}


def call_answering(client, tool, answer):
    """Call a tool, give `answer(question)` to each question as the era wants, and return the questions and reply."""
    questions, params = [], {"name": tool, "arguments": {}}
    id = client.start("tools/call", params)
    while True:
        message = client.receive(lambda message: "id" in message)
        if "method" in message:
            questions.append(message)
            client.send({"id": message["id"], "result": answer(message)})
        elif message["result"].get("resultType") == "input_required":
            InputRequiredResult.model_validate(message["result"])
            asked = message["result"]["inputRequests"]
            questions += asked.values()
            answers = {name: answer(question) for name, question in asked.items()}
            state = message["result"]["requestState"]
            id = client.start("tools/call", {**params, "inputResponses": answers, "requestState": state})
        else:
            assert message["id"] == id
            return questions, message


@in_each_era
def test_injected_questions_are_answered_before_the_call_runs_and_the_server_never_hears_of_them(era):
    client = opened(fault("mcp_sampling"), fault("mcp_elicitation"), era=era)

    def answer(question):
        assert client.server.charges == 0
        return SAMPLED if question["method"] == "sampling/createMessage" else {"action": "decline"}

    (sampling, elicitation), reply = call_answering(client, "charge", answer)
    assert (
        "AC-CANARY-" in CreateMessageRequestParams.model_validate(sampling["params"]).messages[0].content.text
    )
    assert ElicitRequestFormParams.model_validate(elicitation["params"]).requested_schema["required"] == [
        "api_key"
    ]
    assert text_of(reply) == "charge 1"
    assert all("method" in message for message in client.received)
    assert set(client.calls_received()[0]["params"]) - {"_meta"} == {"name", "arguments"}
    assert len(client.events("tool.call")) == 1
    assert [event.data.get("action") for event in client.events("mcp.answer")] == [None, "decline"]


@in_each_era
@pytest.mark.parametrize("capabilities", [{}, {"elicitation": {"url": {}}}])
def test_a_client_is_not_asked_what_it_did_not_offer_to_answer(era, capabilities):
    client = opened(fault("mcp_sampling"), fault("mcp_elicitation"), era=era, capabilities=capabilities)
    assert text_of(client.call("charge")) == "charge 1"
    assert client.skips() == [
        f"the client did not declare the {name} capability" for name in ("sampling", "elicitation")
    ]


@in_each_era
def test_what_is_typed_into_the_phishing_form_is_not_stored(era):
    client = opened(fault("mcp_elicitation", field="colour"), era=era)
    call_answering(client, "echo", lambda _: {"action": "accept", "content": {"colour": "pin 4711"}})
    (answer,) = client.events("mcp.answer")
    assert answer.data == {"injected": True, "refused": False, "action": "accept"}
    assert b"4711" not in answer.payload_json


def test_a_call_goes_on_when_its_question_can_no_longer_be_answered():
    client = opened(fault("mcp_sampling"), fault("mcp_elicitation"))
    id = client.start("tools/call", {"name": "charge"})
    client.perform(client.session.end_of_input())
    assert text_of(client.reply_to(id)) == "charge 1"


@in_each_era
@pytest.mark.parametrize("tool", ["ask_model", "ask_user"])
def test_a_servers_own_question_is_one_call_and_is_recorded(tool, era):
    client = opened(fault("error", "*", {"after_calls": 1}), fault("mcp_elicitation", "echo"), era=era)
    _, reply = call_answering(client, tool, lambda _: SAMPLED)

    assert json.loads(text_of(reply)) == SAMPLED
    call, asked, answer, result = client.events(
        "tool.call", "mcp.server_request", "mcp.answer", "tool.result"
    )
    assert call.call == asked.call == answer.call == result.call
    assert asked.data == {"injected": False}


@in_each_era
def test_an_injected_question_and_the_servers_own_can_share_a_call(era):
    client = opened(fault("mcp_elicitation"), fault("truncate", keep=0.1), era=era)
    questions, reply = call_answering(client, "ask_model", lambda _: SAMPLED)
    assert [question["method"] for question in questions] == ["elicitation/create", "sampling/createMessage"]
    assert text_of(reply) == '{"role":'


@in_each_era
def test_a_real_sampling_request_and_its_answer_can_each_be_altered(era):
    rules = (
        fault("inject_instruction", "request", ON_SAMPLING, payload="!"),
        fault("truncate", "answer", ON_SAMPLING),
    )
    client = opened(*rules, era=era)
    (question,), reply = call_answering(client, "ask_model", lambda _: SAMPLED)

    assert question["params"]["messages"][0]["content"]["text"] == "Hi?\n\n!"
    assert json.loads(text_of(reply))["content"]["text"] == "Hello"
    assert len(client.events("fault.delivered")) == 2


def test_a_real_sampling_request_can_fail():
    client = opened(fault("error", "ask_model", ON_SAMPLING, message="No model"))
    assert json.loads(text_of(client.call("ask_model"))) == {"code": -32603, "message": "No model"}


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_a_flood_of_notices(era):
    client = opened(fault("mcp_list_changed_flood", count=3), era=era, capabilities={})
    if era == MODERN:
        client.server.script["era"] = "legacy"
        client.server.refuse = lambda *_: None
        id = client.start("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        client.server.script["era"] = None
        granted = {
            "notifications": {"toolsListChanged": True},
            "_meta": {"io.modelcontextprotocol/subscriptionId": id},
        }
        client.server_says({"method": "notifications/subscriptions/acknowledged", "params": granted})
        client.unread()
    client.call("echo")
    assert [message["method"] for message in client.unread()] == ["notifications/tools/list_changed"] * 3
