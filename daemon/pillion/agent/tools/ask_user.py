"""The tools that ask the user something: a choice, or approval of a plan."""

from pydantic import ConfigDict, Field

from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.errors import PillionError
from pillion.policy.calls import Mode


# One of the answers that a question offers.
class Option(Input):
    model_config = ConfigDict(extra="ignore")
    label: str
    description: str = ""


# A multiple-choice question for the user.
class Question(Input):
    question: str
    header: str = Field("", description="A word or two")
    options: list[Option] = Field(min_length=2, max_length=4)
    multiSelect: bool = False


class _Questions(Input):
    questions: list[Question] = Field(min_length=1, max_length=4)


class AskUserQuestion(Tool[_Questions]):
    """Puts multiple-choice questions to the user, and waits for the answers."""

    name = "AskUserQuestion"
    description = "Ask the user to choose. They can also answer in their own words."
    input = _Questions

    async def run(self, arguments: _Questions, use: Invocation) -> Result:
        answer = await use.ask({"kind": "choices", "questions": arguments.model_dump()["questions"]})
        if answer["choice"] != "yes":
            return Result(f"The user did not answer. {answer['text']}".strip(), "not answered")
        questions = [item.question for item in arguments.questions]
        replies = [answer["answers"].get(question, "(no answer)") for question in questions]
        lines = [f"{question} {reply}" for question, reply in zip(questions, replies, strict=True)]
        return Result("\n".join(lines), "; ".join(replies))


class EnterPlanMode(Tool[Input]):
    """Switches the session to plan mode, unless nobody is there to approve a plan."""

    name = "EnterPlanMode"
    description = "Before a large or unclear change, switch to exploring and planning. Nothing can be changed then."
    input = Input

    async def run(self, arguments: Input, use: Invocation) -> Result:
        if use.is_unattended:
            raise PillionError("nobody is here to approve a plan. Go on without one.")
        use.set_mode(Mode.PLAN)
        return Result("Plan mode is on.", "planning")


class _Plan(Input):
    model_config = ConfigDict(extra="ignore")
    plan: str = Field("", description="The plan, in Markdown")


class ExitPlanMode(Tool[_Plan]):
    """Asks the user to approve a plan. Their answer also chooses the mode in which it is carried out."""

    name = "ExitPlanMode"
    description = "Put your plan to the user. If they approve it, plan mode ends."
    input = _Plan

    async def run(self, arguments: _Plan, use: Invocation) -> Result:
        answer = await use.ask({"kind": "plan", "plan": arguments.plan})
        if answer["choice"] not in ("yes", "always"):
            raise PillionError(f"the user did not approve the plan, and plan mode stays on. {answer['text']}".strip())
        use.set_mode(Mode.ACCEPT_EDITS if answer["choice"] == "always" else Mode.DEFAULT)
        return Result("The user approved the plan. Carry it out.", "approved")
