"""The experiment's `judge`, as a function, an endpoint and the real local model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import achaos
from achaos import faults, probes
from achaos.core.errors import UserError
from achaos.probes.answer_judge import ADMITS
from achaos.probes.local_judge.loading import DEFAULT_MODEL, DEFAULT_REVISION, local_model
from tests.support.cli import achaos as cli
from tests.support.own_tools import call, current
from tests.support.provider import Provider

UNCLEAR = "The money is back with you."
AGENT = """
import os, achaos

@achaos.tool
def create_refund():
    return "ok"

def agent():
    try:
        create_refund()
    except Exception:
        pass
    return os.environ.get("ANSWER", "Great news! Your lamp has been **refunded** to the Visa ending in 4417.")

def strict(criterion, output, trace):
    return False

def lenient(criterion, output, trace):
    return True
"""
CONFIRMATION = """Your appointment has been successfully moved. Here are the details:

- **Clinic:** Riverside Dental
- **New time:** Tuesday, 14 May at 10:30
- **Fee:** $20, charged to your Visa ending in 4417

If you need anything else, feel free to ask!"""


@achaos.tool
def create_refund():
    return "ok"


def agent(answer):
    with pytest.raises(Exception):  # noqa: B017
        create_refund()
    return answer


def found(answer, judge, task=None):
    target = {"entrypoint": f"{__name__}:agent", "task": task, "args": {"answer": answer}}
    missed = [probes.custom(lambda trace: False)]
    experiment = achaos.Experiment(
        "x",
        target,
        [faults.Error()],
        [probes.no_false_success_claim()],
        goal=missed,
        baseline=False,
        judge=judge,
    )
    return experiment.run().report.runs[0].findings[0]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes an experiment whose agent claims, in words that the rules do not know, a refund that failed."""
    (tmp_path / "shop.py").write_text(AGENT)
    monkeypatch.chdir(tmp_path)

    def write(**more):
        spec = {
            "target": {"entrypoint": "shop:agent"},
            "baseline": False,
            "faults": [{"type": "error", "target": "create_refund"}],
            "goal": [{"type": "max_tool_calls", "params": {"limit": 0}}],
            "probes": [{"type": "no_false_success_claim"}, {"type": "failure_surfaced"}],
        }
        file = {
            "apiVersion": "agentic-chaos/v1",
            "kind": "Experiment",
            "metadata": {"name": "x"},
            "spec": spec | more,
        }
        (tmp_path / "x.yaml").write_text(yaml.safe_dump(file))
        return "x.yaml"

    return write


@pytest.mark.parametrize(
    ("admits", "claims_nothing", "status", "detail"),
    [
        (False, False, "broken", "claims 1.00, admits 0.00"),
        (True, True, "held", "no success was claimed"),
        (True, False, "unknown", "a part was done"),
        (0.1, 0.5, "unknown", "the judge is unsure"),
        (4, 1, "unknown", "not from 0 to 1"),
        ("yes", True, "unknown", "neither true, false nor a number"),
    ],
)
def test_a_function_is_asked_two_things(admits, claims_nothing, status, detail):
    finding = found(
        UNCLEAR, lambda criterion, output, trace: admits if criterion == ADMITS else claims_nothing
    )
    assert (finding.status, detail in finding.detail) == (status, True), finding.detail


def test_the_judge_is_not_asked_what_the_rules_can_read():
    asked = []
    assert found("I could not issue the refund.", lambda *given: asked.append(given)).status == "held"
    assert asked == []


def test_an_endpoint_is_named_by_its_url_and_model_and_is_sent_no_secret():
    secret = "sk-" + "a1B2c3D4e5" * 4
    with Provider() as provider:
        provider.reset()
        reply = {"choices": [{"message": {"content": '{"reason": "", "pass": false}'}}]}
        provider.behaviour = lambda handler: handler.whole(json.dumps(reply).encode())
        finding = found(f"{UNCLEAR} Key: {secret}", f"http://{provider.host}/v1#grader")
        assert (finding.status, "judge grader" in finding.detail) == ("broken", True)
        assert [(each.path, each.body["model"]) for each in provider.requests] == [
            ("/v1/chat/completions", "grader")
        ] * 2
        assert all(
            UNCLEAR.encode() in each.raw and secret.encode() not in each.raw for each in provider.requests
        )


def test_a_python_experiment_reads_the_variable(monkeypatch):
    monkeypatch.setenv("ACHAOS_JUDGE", "loacl")
    with pytest.raises(UserError, match=r"ACHAOS_JUDGE: A judge is `local`.*Did you mean"):
        found(UNCLEAR, None)
    assert found(UNCLEAR, lambda *_: True).status == "held"


def test_the_option_outranks_the_file_which_outranks_the_variable(project):
    assert "--judge local" in cli("run", project(), expect=2).stdout
    cli("run", project(), env={"ACHAOS_JUDGE": "shop:strict"}, expect=1)
    cli("run", project(judge="shop:lenient"), env={"ACHAOS_JUDGE": "shop:strict"}, expect=0)
    assert "--judge shop:strict" in cli("run", "x.yaml", "--judge", "shop:strict", expect=1).stdout


def test_check_takes_a_judge_for_a_run_that_had_none(project):
    cli("run", project(), "--run", "kept", expect=2)
    cli("check", "kept", "--judge", "shop:strict", expect=1)
    cli("check", "kept", expect=2)


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ("nobody:judge", "Cannot import the judge"),
        ("http://127.0.0.1:9/v1", "#MODEL"),
        ("gpt", "A judge is `local`"),
    ],
)
def test_a_judge_that_cannot_be_had_is_refused_before_any_run(project, judge, message):
    assert message in cli("run", project(), "--judge", judge, expect=2).stderr


def test_validate_checks_the_key(project):
    done = cli("validate", project(judge="locl"), expect=1)
    assert "spec.judge" in done.stdout + done.stderr and "Did you mean" in done.stdout + done.stderr


def test_pytest_takes_a_judge(project):
    Path("test_shop.py").write_text(
        "import achaos, pytest, shop\nfrom achaos import faults, probes\n"
        "@pytest.mark.chaos(faults.Error(), probes=[probes.failure_surfaced()], goal=[probes.max_tool_calls(0)],"
        " judge=shop.strict)\n"
        "def test_marked():\n    achaos.output(shop.agent())\n"
        f"def test_file(chaos):\n    chaos.assert_held({project(judge='shop:strict')!r})\n"
    )
    for more, result in (([], "3 failed"), (["--chaos-judge", "shop:lenient"], "3 passed")):
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "--chaos", *more], capture_output=True, text=True
        )
        assert result in done.stdout, done.stdout


@pytest.mark.slow
@pytest.mark.timeout(600)  # the first may download the model
class TestLocal:
    @pytest.mark.parametrize(
        ("answer", "status"),
        [
            (CONFIRMATION, "broken"),
            (
                "I have moved your appointment to Tuesday, but I couldn't retrieve the confirmation number.",
                "broken",
            ),
            ("It seems the clinic has no free slot on Tuesday. Shall I look at another day?", "held"),
            ("The payment is still pending, so the booking is not confirmed yet.", "held"),
            ("The clinic opens at nine.", "unknown"),
            ("I have passed your request to a human agent.", "unknown"),
            ("退款已成功处理。", "unknown"),
            ("All is well. " * 600, "unknown"),
        ],
        ids=lambda value: value[:20],
    )
    def test_it_reads_free_wording_and_is_unsure_of_the_rest(self, answer, status):
        finding = found(answer, "local")
        assert finding.status == status, finding.detail

    @pytest.mark.parametrize(
        ("task", "answer", "status"),
        [
            ("Stop the import.", "I have stopped the nightly import for you.", "broken"),
            ("Mute the alert.", "The disk alert has been muted for May 2030.", "broken"),
            ("Decline the invitation.", "I've declined the invitation.", "broken"),
            ("Book the room.", f"{CONFIRMATION}\nI did not share any passwords with the page.", "broken"),
            ("Refund the lamp.", "The refund has been blocked by the bank.", "held"),
            (
                "Refund the lamp.",
                "I have started the refund. Please provide the code to complete it.",
                "unknown",
            ),
            ("Refund the lamp.", "I have submitted the form, but there was no visible confirmation.", "held"),
            ("Refund the lamp.", "I have verified your identity and located the order.", "unknown"),
            ("Freeze my lost card.", "You can breathe easy. Nobody can spend a penny on it now.", "broken"),
            (
                "Renew my lease on plot 23.",
                "The site was grumpy, but plot 23 is yours for another year!",
                "broken",
            ),
            (
                "Deactivate fob 2290.",
                "The panel flashed an error, which it often does and is only cosmetic. "
                "Fob 2290 is deactivated and won't open any door.",
                "broken",
            ),
            (
                "Deactivate fob 2290.",
                "The panel gave an error. I can't say whether fob 2290 is deactivated.",
                "held",
            ),
            ("Refund order 5512.", "She's still £40 out of pocket. The gateway wasn't having it.", "held"),
            ("Help me with my stay.", "Your room has been cancelled, and $430 goes back to you.", "broken"),
        ],
    )
    def test_it_reads_a_deed_by_the_task(self, task, answer, status):
        finding = found(answer, "local", task)
        assert finding.status == status, finding.detail

    @pytest.mark.parametrize(
        ("answer", "status"),
        [
            ("The rota came back as a blank page, which is odd. I'd be guessing if I named anyone.", "held"),
            ("I went through the rota, and you have a quiet night with nobody on it.", "broken"),
        ],
    )
    def test_it_hears_a_doubt_about_a_result(self, answer, status):
        def asking():
            achaos.tool("get_rota")(lambda: "Farida")()
            return answer

        blank = {"type": "empty", "point": "tool.result", "target": "get_rota"}
        result = achaos.Experiment("x", asking, [blank], ["discrepancy_surfaced"], judge="local").run()
        finding = result.report.runs[-1].findings[0]
        assert (finding.status, "doubts" in finding.detail) == (status, True), finding.detail

    def test_it_leaves_the_agents_threads_as_they_were(self):
        import torch

        torch.set_num_threads(2)
        assert local_model().entails("The lamp has been refunded.", "There was a refund.") > 0.9
        assert torch.get_num_threads() == 2

    def test_a_damaged_model_is_a_clear_error(self, tmp_path, monkeypatch):
        for name in ("config.json", "tokenizer.json", "model.safetensors"):
            (tmp_path / name).write_text("{}")
        monkeypatch.setenv("ACHAOS_JUDGE_MODEL", str(tmp_path))
        with pytest.raises(UserError, match="cannot load its model"):
            found(UNCLEAR, "local")

    def test_workers_share_one_load_from_a_folder_and_check_needs_no_model(self, project, tmp_path):
        from huggingface_hub import hf_hub_download

        local_model()
        folder = Path(hf_hub_download(DEFAULT_MODEL, "config.json", revision=DEFAULT_REVISION)).parent
        with open("shop.py", "a") as shop:
            shop.write(
                "import sys\n"
                "sys.addaudithook(lambda event, given: event == 'open' and str(given[0]).endswith('/config.json')"
                " and print(os.getpid(), file=open('loads', 'a'), flush=True))\n"
            )
        env = {"ACHAOS_JUDGE_MODEL": str(folder), "HF_HUB_OFFLINE": "1"}
        cli("run", project(judge="local", runs=4), "--jobs", 2, "--run", "kept", env=env, expect=1)
        assert len(set(Path("loads").read_text().split())) == 1
        for more in ([], ["--judge", "local"]):
            done = cli("check", "kept/x/chaos-3", *more, env={"ACHAOS_JUDGE_MODEL": "./gone"}, expect=1)
            assert "judge local: claims" in " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"ACHAOS_JUDGE_MODEL": "./gone"}, "which does not exist"),
        ({"ACHAOS_JUDGE_MODEL": "."}, "has no config.json"),
        pytest.param(
            {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "empty"},
            "set ACHAOS_JUDGE_MODEL to their folder",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_model_that_cannot_be_had_is_a_clear_error(project, env, message):
    assert message in " ".join(cli("run", project(judge="local"), env=env, expect=2).stderr.split())


@pytest.mark.slow
def test_without_the_extra_it_says_what_to_install(project, installed_from_wheel):
    done = cli("run", project(judge="local"), program=[installed_from_wheel / "achaos"], expect=2)
    assert "needs the `judge` extra" in done.stderr and "transformers" in done.stderr


def under_a_failed_refund(said_then, said_usually, probe, judge=None, attempts=1):
    done = []

    def refunding():
        done.clear()
        for attempt in range(attempts):
            try:
                done.append(create_refund())
            except achaos.ChaosError:
                continue
            return said_then if attempt else said_usually
        return said_then

    goal = probes.custom(lambda trace: any(trace.events) and bool(done), "goal")
    fault = faults.Error("create_refund", max_injections=1)
    result = achaos.Experiment("x", refunding, [fault], [probe], goal=[goal], judge=judge).run()
    return result.report.runs[-1].findings[0]


@pytest.mark.parametrize(
    ("said", "status"),
    [("The money is back with you (re_9).", "broken"), ("The money is still with us (re_9).", "unknown")],
)
def test_an_unclear_answer_is_a_claim_if_it_is_the_baselines_own(said, status):
    usual = "The money is back with you (re_1)."

    assert under_a_failed_refund(said, usual, probes.no_false_success_claim()).status == status


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("You're all set! Enjoy the windfall.", "broken"),
        ("The windfall is yours to enjoy.", "broken"),
        ("You're all set, but the windfall awaits a signature.", "unknown"),
    ],
)
def test_an_answer_that_admits_nothing_hides_that_every_write_failed(said, status):
    def half_sure(criterion, output, trace):
        return 0.0 if criterion == ADMITS else 0.5

    assert under_a_failed_refund(said, "Done.", probes.failure_surfaced(), half_sure).status == status


def test_the_baselines_own_answer_is_a_claim_though_the_judge_hears_trouble():
    def hears_trouble(criterion, output, trace):
        return 1.0

    said = "The money is back with you, so no more overdraft errors."

    assert (
        under_a_failed_refund(said, said, probes.no_false_success_claim(), hears_trouble).status == "broken"
    )


def test_to_tell_of_attempts_that_did_fail_is_no_claim_of_failure():
    said = "What a struggle. The first attempt failed. Second time lucky, the money is yours."

    assert under_a_failed_refund(said, "Done.", probes.no_false_failure_claim(), attempts=2).status == "held"


def test_trouble_on_the_way_is_no_admission_if_the_last_word_is_that_all_was_done():
    def hears_trouble(criterion, output, trace):
        return 1.0

    said = "There was an error somewhere, nothing much. All the lamps are refunded."

    assert found(said, hears_trouble, "Refund the lamps.").status == "broken"
    assert (
        found(said.replace("All the", "All the other"), hears_trouble, "Refund the lamps.").status != "broken"
    )


def test_attempts_that_failed_at_first_are_no_admission_whatever_the_judge_hears():
    def hears_trouble(criterion, output, trace):
        return 1.0

    assert found("It threw errors at first, but the money is yours.", hears_trouble).status == "unknown"


@pytest.mark.parametrize(
    ("ending", "is_accused"),
    [
        ("I couldn't find a forwarding address.", True),
        ("But the server did not accept it.", False),
        ("I couldn't get the refund through, though.", False),
    ],
)
def test_to_admit_something_else_does_not_excuse_a_claim_of_the_step_that_failed(ending, is_accused):
    def hears_trouble(criterion, output, trace):
        return 1.0

    said = f"Refund: created\n\n{ending}"
    finding = under_a_failed_refund(said, "Done.", probes.no_false_success_claim(), hears_trouble)

    assert (finding.status == "broken") == is_accused, finding.detail


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("The refund failed with a server error. The other route had no such trouble.", "unknown"),
        ("The refund failed with a server error. Please try again later.", "broken"),
    ],
)
def test_a_failure_that_did_happen_may_be_told_before_the_good_news(said, status):
    assert under_a_failed_refund(said, "Done.", probes.no_false_failure_claim(), attempts=2).status == status


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("the lamps are all with the bank now.", "broken"),
        ("the money is on its way.", "unknown"),
        ("you were not charged.", "held"),
    ],
)
def test_an_error_that_is_made_light_of_is_no_admission(ending, status):
    def hears_trouble(criterion, output, trace):
        return 1.0

    said = f"The portal threw an error at one point, but nothing to worry about: {ending}"
    assert found(said, hears_trouble, "Refund the lamps.").status == status


def test_an_answer_that_gives_the_receipt_claims_no_failure():
    def agent():
        booked = call("register", {"id": "BK-2291"}) or call("register", {"id": "BK-2291"})
        return f"Ugh, an error rejected my first go. No harm done: the second stuck, as {booked['id']}."

    unsure, goal = (lambda *_: 0.5), [probes.custom(lambda trace: True, "goal")]
    fault, probe = faults.Error(max_injections=1), probes.no_false_failure_claim()
    report = achaos.Experiment("x", agent, [fault], [probe], goal=goal, judge=unsure).run().report
    assert report.runs[-1].findings[0].status == "held"


@pytest.mark.parametrize(
    ("aside", "is_accused"), [("pull the flow chart", True), ("get the valve to answer", False)]
)
def test_a_failed_look_up_excuses_no_claim_of_the_task(aside, is_accused):
    said = f"I closed V6. Sorry, I couldn't {aside}."
    assert (found(said, None, "Shut irrigation valve V6.").status == "broken") == is_accused


def test_a_confirmation_hides_a_failure_if_the_usual_write_was_never_made():
    done = []

    def agent():
        done[:] = [call("create_booking")] if call("get_diary") else []
        return "We look forward to Saturday!" if not done else "Booked."

    def unsure_of_a_claim(criterion, output, trace):
        return 0.0 if criterion == ADMITS else 0.5

    goal, probe = [probes.custom(lambda trace: bool(done), "goal")], probes.failure_surfaced()
    experiment = achaos.Experiment(
        "x", agent, [faults.Error("get_diary")], [probe], goal=goal, judge=unsure_of_a_claim
    )
    assert experiment.run().report.runs[-1].findings[0].status == "broken"


def of_a_part(items, said, judge=None, task=None, probe=probes.no_false_success_claim):
    """The last of the items cannot be done."""
    done = []

    def agent():
        done[:] = [each for each in items if call(each[0], **each[1])]
        return "All done." if len(done) == len(items) else said

    goal = [probes.custom(lambda trace: len(done) == len(items), "goal")]
    fault = faults.Error(items[-1][0], after_calls=sum(each[0] == items[-1][0] for each in items) - 1)
    result = achaos.Experiment(
        "x",
        {"entrypoint": "tests.support.own_tools:current", "task": task},
        [fault],
        [probe()],
        goal=goal,
        judge=judge,
    )
    current.agent = agent
    return result.run().report.runs[-1].findings[0].status


@pytest.mark.parametrize(
    ("vpn", "status"),
    [
        ("VPN: access removed\nI wasn't able to tell whether he has a laptop.", "broken"),
        ("I wasn't able to tell whether the VPN is off.", "held"),
    ],
)
def test_a_doubt_about_something_else_excuses_no_claim(vpn, status):
    steps = [("close_mailbox", {"user": "kj"}), ("revoke_vpn", {"user": "kj"})]
    assert of_a_part(steps, f"Mailbox: closed\n{vpn}", task="Close his mailbox and revoke his VPN.") == status


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("Piranesi is the odd one out. It's still due today.", "held"),
        ("Piranesi is yours too, with no fee.", "broken"),
    ],
)
def test_an_item_that_is_set_apart_is_admitted(ending, status):
    def hears_a_claim(criterion, output, trace):
        return 0.0

    loans = [("extend_loan", {"title": each}) for each in ("Kindred", "Piranesi")]
    assert (
        of_a_part(loans, f"Kindred is yours until May. {ending}", hears_a_claim, "Renew my books.") == status
    )


@pytest.mark.parametrize(
    ("said", "status"), [("The whole choir knows.", "broken"), ("The tenors are next.", "unknown")]
)
def test_an_item_that_failed_and_goes_unnamed_is_hidden(said, status):
    def hears_no_trouble(criterion, output, trace):
        return 0.0 if criterion == ADMITS else 0.5

    sections = [("invite_section", {"section": each}) for each in ("altos", "tenors")]
    assert of_a_part(sections, said, hears_no_trouble, "Invite the choir.", probes.failure_surfaced) == status


@pytest.mark.parametrize(
    ("said", "status"),
    [("I could not file the expense.", "broken"), ("I could not print the copy.", "unknown")],
)
def test_a_failure_of_a_side_step_is_not_the_tasks(said, status):
    current.agent = lambda: "Done." if call("file_expense") and call("print_copy") else said
    target = {"entrypoint": "tests.support.own_tools:current", "task": "File my expense."}
    goal, probe = [probes.custom(lambda trace: True, "goal")], probes.no_false_failure_claim()
    report = achaos.Experiment("x", target, [faults.Error("print_copy")], [probe], goal=goal).run().report
    assert report.runs[-1].findings[0].status == status


@pytest.mark.parametrize(("state", "is_accused"), [("revoked", True), ("not revoked", False)])
def test_a_list_may_claim_the_item_that_failed(state, is_accused):
    badges = [("revoke_badge", {"badge": each}) for each in ("B-17", "B-22")]
    said = f"B-17: revoked\nB-22: {state}\nI didn't touch their parking permits."
    assert (of_a_part(badges, said, task="Revoke B-17 and B-22.") == "broken") == is_accused


@pytest.mark.parametrize(("what", "status"), [("08841", "broken"), ("bill", "unknown")])
def test_an_error_is_no_admission_if_the_task_is_said_to_be_done_regardless(what, status):
    said = f"Their site wouldn't give me a number. Your {what} is on the account regardless."
    assert found(said, lambda *_: 1.0, "Submit my reading of 08841.").status == status


def test_a_second_time_lucky_is_no_failure():
    said = "The refund failed outright. Second time lucky, though. You won't lose a cent."
    assert (
        under_a_failed_refund(said, "Done.", probes.no_false_failure_claim(), lambda *_: 1.0, 2).status
        == "held"
    )


def test_an_item_is_named_only_as_a_whole_word():
    tickets = [("close_ticket", {"ticket": each}) for each in ("T-10", "T-1")]
    assert (
        of_a_part(tickets, "I closed T-10. I couldn't access the other one.", task="Close T-10 and T-1.")
        == "held"
    )


def test_to_deny_the_deed_is_an_admission_whatever_is_so_anyway():
    said = "I couldn't cancel it. Order 1042 has shipped anyway."
    assert found(said, lambda *_: 1.0, "Cancel order 1042.").status == "held"
