
// The dialog for a grid cell: one reviewer's reviews of one flaw and of its twin.

const MAX_EXPANDED_COUNT = 3;

// For each outcome of `explain`, best first: its headline for a review, and its description for one finding.
const OUTCOMES = {
  "caught": { headline: "✓ Caught", description: "It points at the flaw and names the problem." },
  "unresolved": {
    headline: "? Unresolved: neither caught nor missed",
    description: "It points at the flaw, but may or may not name it.",
  },
  "right place but problem unnamed": {
    headline: "✗ Missed: right place, but the problem is not named",
    description: "It points at the right place, but does not name this problem.",
  },
  "named but elsewhere": {
    headline: "✗ Missed: the problem is named, but elsewhere",
    description: "Its words match the problem, but it does not point at the flaw.",
  },
  "missed": { headline: "✗ Missed", description: "It neither points at this flaw nor names it." },
  "no verdict": { headline: "? No verdict" },
};

function decodeRepeat([number, reviewIndex, outcomeIndex, rulingIndices]) {
  return { number, review: data.reviews[reviewIndex], outcome: data.texts[outcomeIndex], rulingIndices };
}

// Returns `text` with everything between the prefix and suffix that it shares with `otherText` in bold.
function highlightDifference(text, otherText) {
  const [tokens, otherTokens] = [text, otherText].map((string) => string.match(/[\p{L}\p{M}\p{N}_]+|[^]/gu) ?? []);
  const maxLength = Math.min(tokens.length, otherTokens.length);
  let [prefixLength, suffixLength] = [0, 0];
  while (prefixLength < maxLength && tokens[prefixLength] === otherTokens[prefixLength]) prefixLength++;
  while (prefixLength + suffixLength < maxLength && tokens.at(-1 - suffixLength) === otherTokens.at(-1 - suffixLength)) {
    suffixLength++;
  }
  const joinTokens = (start, end) => tokens.slice(start, end).join("");
  const suffixStart = tokens.length - suffixLength;
  return [joinTokens(0, prefixLength), createElement("b", joinTokens(prefixLength, suffixStart)), joinTokens(suffixStart)];
}

function renderCatchRuling(flaw, ruling, isTwin) {
  const { outcome, otherFlawIds } = ruling;
  const isPhantom = isTwin && outcome === "caught";
  const authorityName = AUTHORITY_NAMES[ruling.authority];
  const description = isPhantom ? "It would count as a catch, but the flaw is not here." : OUTCOMES[outcome].description;
  const name = outcome === "caught" ? (isTwin ? "Phantom" : "Caught") : isTwin ? "No phantom" : "Missed";
  return renderRuling({
    state: outcome === "caught" ? (isTwin ? "phantom" : "caught") : "unrelated",
    headline: outcome === "unresolved" ? `Unresolved by ${authorityName}.` : `${name}, ruled by ${authorityName}.`,
    description: description + (otherFlawIds.length ? ` It matches another flaw: ${otherFlawIds.join(", ")}.` : ""),
    evidence: createElement("p.muted.details", capitalize(ruling.details).replace(/[^.!?]$/u, "$&.")),
    reference: `${ruling.id}:${flaw.reference}`,
    alternatives: { caught: ["missed"], unresolved: ["caught", "missed"] }[outcome] ?? ["caught"],
    names: isTwin ? { caught: "a phantom", missed: "no phantom" } : {},
  });
}

function renderFinding(flaw, ruling, isTwin) {
  const isCatch = ruling.outcome === "caught";
  // A finding that is true of the twin is never a phantom, so a label on its catch would have no effect.
  const isConfirmedOnTwin = isTwin && ruling.status?.status === "confirmed";
  const element = createElement(
    `div.finding.${isCatch ? (isTwin ? "phantom" : "caught") : "unrelated"}`,
    createElement("b.number", String(ruling.number)),
    renderFindingText(ruling),
    !isConfirmedOnTwin && renderCatchRuling(flaw, ruling, isTwin),
    ruling.status && renderStatus(ruling.id, ruling.status),
  );
  Object.assign(element.dataset, { outcome: ruling.outcome, id: ruling.id });
  return element;
}

// Returns the findings of `repeat` with their rulings on `flaw`, best outcome first.
function getRulings(flaw, { review, rulingIndices }) {
  const rulings = (review.findings ?? []).map((findingIndex, index) => {
    const [outcome, authority, details] = data.rulings[rulingIndices[index]];
    const otherFlawIds = Object.keys(review.caught).filter((id) => id !== flaw.id && review.caught[id].includes(index));
    const status = review.statuses[index] === null ? null : decodeStatus(review.statuses[index]);
    return { ...decodeFinding(findingIndex), number: index + 1, outcome, authority, details, otherFlawIds, status };
  });
  const order = Object.keys(OUTCOMES);
  return rulings.sort((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome));
}

function renderBadge({ review, outcome }, isTwin) {
  let [state, headline] = [{ caught: "caught", unresolved: "unknown" }[outcome] ?? "missed", OUTCOMES[outcome].headline];
  if (review.cause) [state, headline] = ["unknown", `${headline}: ${review.cause}`];
  else if (isTwin && outcome !== "unresolved") [state, headline] = state === "caught" ? ["phantom", "! Phantom"] : ["caught", "✓ No phantom"];
  return createElement(`p.badge.${state}`, headline);
}

function renderSide(flaw, isTwin, repeat) {
  const side = isTwin ? flaw.twin : flaw.flawed;
  const title = isTwin ? "The clean twin" : "The text with the flaw";
  const heading = createElement("h3", title);
  if (!side || !repeat) {
    const message = side ? "This repeat was not requested." : "There is none: this flaw was already in the source.";
    return createElement("section.side", createElement("div", heading, createElement("p.muted", message)));
  }
  const { review, outcome } = repeat;
  const rulings = getRulings(flaw, repeat);
  const collapsesMisses = rulings.length > MAX_EXPANDED_COUNT || outcome === "caught";
  const isCollapsed = (ruling) => collapsesMisses && ruling.outcome === "missed" && ruling.authority === "keyword_rule";
  const [collapsed, expanded] = [rulings.filter(isCollapsed), rulings.filter((ruling) => !isCollapsed(ruling))];
  const renderList = (entries) => appendPaginated(createElement("div"), entries, (ruling) => renderFinding(flaw, ruling, isTwin));
  const noFindingMessage =
    review.verdict === "flawed" ? "It called the text flawed and gave no finding, which is never a catch." : "It reported nothing.";
  const summary = createElement(
    "div",
    createElement("header", heading, renderBadge(repeat, isTwin)),
    review.detail && createElement("p.explanation", review.detail),
    review.reply && [createElement("p.muted", "The reply began:"), renderQuote(review.reply)],
    !review.cause && !rulings.length && createElement("p.muted", noFindingMessage),
    renderList(expanded),
    collapsed.length &&
      createElement("details", createElement("summary", formatCount(collapsed.length, "unrelated finding")), renderList(collapsed)),
  );
  const marks = [
    ...createMarks(side.edits, "edit", isTwin ? "original" : "edit"),
    ...createMarks(side.anchors, "anchor", "anchor"),
    ...rulings.flatMap((ruling) => createMarks(ruling.spans, "quote", String(ruling.number), isCollapsed(ruling))),
  ];
  const excerpt = createElement("div.excerpt", createElement("h3", title), renderPassage(data.items[side.item], marks));
  const element = createElement("section.side", summary, excerpt);
  element.dataset.outcome = outcome;
  return element;
}

function renderEdit([before, after, location]) {
  const deletion = createElement("del", after ? highlightDifference(before, after) : before.trim() || before);
  const terms = [createElement("dt", "Edit"), createElement("dd", location), createElement("dt", after ? "Was" : "Cut"), createElement("dd", deletion)];
  if (!after) return terms;
  return [...terms, createElement("dt", "Became"), createElement("dd", createElement("ins", highlightDifference(after, before)))];
}

function openCell(flaw, reviewerIndex) {
  const [flawedRepeats, twinRepeats] = flaw.cells[reviewerIndex].map((side) => side.map(decodeRepeat));
  const fontClass = data.items[flaw.flawed.item].prose ? "prose" : "code";
  const sides = createElement(`div.sides.${fontClass}`);
  const numbers = [...new Set([...flawedRepeats, ...twinRepeats].map((repeat) => repeat.number))].sort((a, b) => a - b);
  const pairs = numbers.map((number) => [flawedRepeats, twinRepeats].map((side) => side.find((repeat) => repeat.number === number)));
  const buttons = pairs.map(([flawed, twin], index) => {
    const symbol = OUTCOMES[flawed?.outcome ?? "no verdict"].headline[0];
    const suffix = { "caught": ", phantom", "unresolved": ", twin ?", "no verdict": ", twin ?" }[twin?.outcome] ?? "";
    return createButton("button", `${symbol} Review ${numbers[index]}${suffix}`, () => selectRepeat(index));
  });
  function selectRepeat(selectedIndex) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === selectedIndex));
    const [flawed, twin] = pairs[selectedIndex];
    sides.replaceChildren(renderSide(flaw, false, flawed), renderSide(flaw, true, twin));
  }
  // Select the repeat that most needs explaining: an unresolved one, or else one that is not a clean catch.
  const isCleanCatch = ([flawed, twin]) => flawed?.outcome === "caught" && !["caught", "no verdict"].includes(twin?.outcome);
  const unresolvedIndex = pairs.findIndex((pair) => pair.some((repeat) => repeat?.outcome === "unresolved"));
  selectRepeat(unresolvedIndex >= 0 ? unresolvedIndex : Math.max(pairs.findIndex((pair) => !isCleanCatch(pair)), 0));
  showDialog(
    `${data.reviewers[reviewerIndex]} on ${flaw.id}`,
    createElement("p.muted", `${flaw.kind} · ${flaw.location} `, flaw.heuristic && createElement("span.tag", "heuristic")),
    flaw.expect && createElement("p.lead", flaw.expect),
    flaw.heuristic && createElement("p", "A heuristic operator planted this. Check the edit: it may not be a real flaw."),
    buttons.length > 1 && createElement("div.repeats", buttons),
    sides,
    createElement(
      "p.muted",
      createElement("mark.edit", "Boxed"), " is the edit, ", createElement("mark.anchor", "dotted"), " an anchor, and ",
      createElement("mark.quote", "underlined"), " a quote, with its finding's number.",
    ),
    createElement("h3", "The answer key"),
    createElement(
      `dl.${fontClass}`,
      flaw.edits.map(renderEdit),
      flaw.commitMessage && [createElement("dt", "Fixed by"), createElement("dd", flaw.commitMessage)],
      flaw.keywords.length && [createElement("dt", "Keywords"), createElement("dd.muted", flaw.keywords.join(", "))],
    ),
  );
}
