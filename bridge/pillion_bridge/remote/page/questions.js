// The cards that put the agent's questions. None takes the keyboard, so a key meant for the prompt answers nothing.

import { button, h, sentence } from "./dom.js";
import { markdown } from "./markdown.js";
import { ReviewCard } from "./review.js";

function refusing(label, answer, ...consents) {
  const reason = h("input", { placeholder: "If not, why? (optional)", "aria-label": "Reason", autocomplete: "off" });
  return h(".actions.acts", reason, consents, button(label, () => answer("no", { text: reason.value.trim() })));
}

function permission({ tool, subject, reason, always }, answer, root) {
  return [
    h("h2", `Allow ${tool}?`),
    h("pre.subject", subject),
    reason && h("p.about", sentence(reason.replaceAll(`${root}/`, ""))),
    refusing("Deny", answer, button("Allow", () => answer("yes"), "primary")),
    always?.length && h(".acts", button(["Always allow ", h("code", always.join(", "))], () => answer("always"), "quiet")),
  ];
}

function plan(question, answer) {
  const go = button("Go ahead", () => answer("yes"), "primary");
  return [
    h("h2", "Go ahead with this plan?"),
    h(".prose", markdown(question.plan ?? "")),
    refusing("Keep planning", answer, go),
    h(".acts", button("Go ahead, and accept its edits", () => answer("always"), "quiet")),
  ];
}

function choices({ id, questions }, answer) {
  const groups = questions.map(({ question, options, multiSelect }, at) => {
    const type = multiSelect ? "checkbox" : "radio";
    const boxes = options.map(() => h("input", { type, name: `${id}-${at}` }));
    const other = h("input.acts", { placeholder: "Something else", "aria-label": "Something else", autocomplete: "off" });
    if (!multiSelect) {
      other.addEventListener("input", () => boxes.forEach((box) => (box.checked = false)));
      boxes.forEach((box) => box.addEventListener("change", () => (other.value = "")));
    }
    const labels = options.map(({ label, description }, index) =>
      h("label.option", boxes[index], h("span", label, description && h("span.about", description))),
    );
    const ticked = () => options.filter((_, index) => boxes[index].checked).map((option) => option.label);
    const read = () => [question, [...ticked(), other.value.trim()].filter(Boolean).join(", ")];
    return { element: h("fieldset", h("legend", question), labels, other), read };
  });
  const read = () => groups.map((group) => group.read());
  const send = button("Answer", () => answer("yes", { answers: Object.fromEntries(read()) }), "primary", { disabled: true });
  const check = () => (send.disabled = !read().every(([, text]) => text));
  return [
    h("div", { oninput: check, onchange: check }, groups.map((group) => group.element)),
    h(".actions.acts", send, button("Don't answer", () => answer("no"))),
  ];
}

const CARDS = { permission, plan, choices };

export function questionCard(app, signal, { id: session, root }, question) {
  const asker = question.agent && h("p.about", `${question.agent} asks`);
  if (question.kind === "review") return h("div", asker, new ReviewCard(app, signal, question.review).element);

  const answer = async (choice, more = {}) => {
    if (await app.outbox.send("sessions/answer", { id: session, question: question.id, choice, ...more })) isTaken = true;
    draw();
  };
  const parts = CARDS[question.kind]?.(question, answer, root) ?? h("p", "This question needs a terminal.");
  const [controls, status] = [h("fieldset", parts), h("p.about", { role: "status" })];
  const card = h("section.card.question", { "aria-label": "Question", tabindex: -1 }, asker, controls, status);
  let isTaken = false;
  const draw = () => {
    const isSent = isTaken || app.outbox.pending("sessions/answer", session).some((one) => one.question === question.id);
    if (isSent && controls.contains(document.activeElement)) card.focus({ preventScroll: true });
    controls.disabled = isSent;
    status.textContent = isSent ? "Your answer is on its way." : "";
  };
  app.outbox.addEventListener("change", draw, { signal });
  draw();
  return card;
}
