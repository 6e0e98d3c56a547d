
// A finding with its rulings, and the rulings that the reader marks. A command contains only references, which are
// shell-safe by construction (see `format_flaw_reference`), and fixed words.

const MAX_QUOTE_LENGTH = 600;
const AUTHORITY_NAMES = { label: "your label", execution: "execution", judge: "the judge", keyword_rule: "the keyword rule" };
const MARK_PATTERN = /^[0-9a-f]{8}(:[\w.-]+ (caught|missed)| (real|false))$/;
const markedCommand = document.getElementById("marked-command");
const copyButton = document.getElementById("marked-copy");
const markedRulings = loadMarkedRulings(); // by reference

// A saved mark expires if its finding is gone, or if its label has changed since, as it does when the mark is applied.
function loadMarkedRulings() {
  const findingIds = new Set(data.findings.map(([id]) => id));
  const entries = Object.entries(loadState("localStorage", "marks")).filter(
    ([reference, mark]) =>
      MARK_PATTERN.test(`${reference} ${mark?.ruling}`) && findingIds.has(reference.slice(0, 8)) && mark.label === data.labels[reference],
  );
  return new Map(entries.map(([reference, mark]) => [reference, mark.ruling]));
}

function formatLabelCommand(rulings) {
  return ["flawbench label", ...rulings.flat()].join(" ");
}

function updateMarkedRulings() {
  const marks = [...markedRulings].map(([reference, ruling]) => [reference, { ruling, label: data.labels[reference] }]);
  saveState("localStorage", "marks", Object.fromEntries(marks));
  for (const input of document.querySelectorAll(".overrule input")) input.checked = markedRulings.get(input.name) === input.value;
  markedBar.hidden = !markedRulings.size;
  markedCommand.value = formatLabelCommand([...markedRulings]);
  document.getElementById("marked-count").textContent = `${formatCount(markedRulings.size, "ruling")} marked.`;
  copyButton.textContent = "Copy";
}

function renderOverruleOption(reference, ruling, name = ruling) {
  const input = Object.assign(createElement("input"), { type: "checkbox", name: reference, value: ruling });
  input.checked = markedRulings.get(reference) === ruling;
  input.addEventListener("change", () => {
    if (input.checked) markedRulings.set(reference, ruling);
    else markedRulings.delete(reference);
    updateMarkedRulings();
  });
  const command = createElement("code", formatLabelCommand([[reference, ruling]]));
  return createElement("p.overrule", createElement("label", input, ` Mark as ${name}`), command);
}

// `alternatives` are the arguments of `label` that would change the ruling. `names` replace them in the checkboxes.
function renderRuling({ state, headline, description, evidence, reference, alternatives, names }) {
  return createElement(
    `div.ruling.${state}`,
    createElement("p", createElement("b", headline), description && ` ${description}`),
    evidence,
    alternatives.map((ruling) => renderOverruleOption(reference, ruling, names?.[ruling])),
  );
}

function decodeStatus(index) {
  const [status, authority, evidence, isFalse] = data.statuses[index];
  return { status, authority, evidence, isFalse };
}

function renderStatus(findingId, { status, authority, evidence, isFalse }) {
  const [summary, ...remainingLines] = evidence.split("\n");
  const output = remainingLines.join("\n").replace(/^\n+/, "");
  const authorityName = AUTHORITY_NAMES[authority];
  const cause = authority ? `${authorityName} could not decide` : "nobody has checked it";
  const isUnverified = status === "unverified";
  return renderRuling({
    state: { confirmed: "caught", refuted: "missed", unverified: "unknown" }[status],
    headline: isUnverified ? `Unverified: ${cause}.` : `${capitalize(status)} by ${authorityName}.`,
    description: isUnverified && (isFalse ? "It counts as false." : "It counts as neither true nor false."),
    evidence: [
      summary && createElement("p.muted", summary),
      output && createElement("details", createElement("summary", "Evidence"), createElement("pre", output)),
    ],
    reference: findingId,
    alternatives: { confirmed: ["false"], refuted: ["real"], unverified: ["real", "false"] }[status],
  });
}

function decodeFinding(index) {
  const [id, quoteIndex, explanationIndex, severity, line, spans] = data.findings[index];
  return { id, quote: data.texts[quoteIndex], explanation: data.texts[explanationIndex], severity, line, spans };
}

function renderQuote(text) {
  const characters = Array.from(text);
  if (characters.length <= MAX_QUOTE_LENGTH) return createElement("blockquote", text);
  const quote = createElement("blockquote", `${characters.slice(0, MAX_QUOTE_LENGTH).join("")} …`);
  const button = createButton("button.show-more", "Show the whole quote", () => {
    quote.replaceChildren(escapeControlCharacters(text));
    button.remove();
  });
  return createElement("div", quote, button);
}

function renderFindingText(finding) {
  const severity = finding.severity && createElement("span.tag", finding.severity);
  return [
    finding.quote ? renderQuote(finding.quote) : finding.line && createElement("p.muted", `Line ${finding.line}`),
    createElement("p.explanation", severity, " ", finding.explanation),
  ];
}

markedCommand.addEventListener("focus", () => markedCommand.select());
copyButton.addEventListener("click", async () => {
  markedCommand.select();
  try {
    await navigator.clipboard.writeText(markedCommand.value);
    copyButton.textContent = "Copied";
  } catch {
    copyButton.textContent = "Press Ctrl+C";
  }
});
document.getElementById("marked-clear").addEventListener("click", () => {
  markedRulings.clear();
  updateMarkedRulings();
});
updateMarkedRulings();
