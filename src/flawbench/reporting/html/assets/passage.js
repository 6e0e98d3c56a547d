
// The text of an item, with marks on its edits, anchors and quotes. The files of a pull request are displayed as diffs.

const DOCUMENT_BREAK_LENGTH = 5; // characters between two documents of an item
const MAX_CONTEXT_LENGTH = 240; // about one sentence
const MAX_QUOTE_LINES = 12; // the rest of a longer quote is collapsed
const MAX_EXPANDED_DIFF_LINES = 40; // in a larger diff, only the hunks near a mark are expanded

function createMarks(spans, kind, label, collapsed = false) {
  const emptyLabel = kind === "edit" ? "text cut here" : label;
  return spans.map(([start, end]) => ({ start, end, kind, collapsed, label: start === end ? emptyLabel : label }));
}

// Offsets count code points, so lines are measured and sliced as arrays of code points, not as UTF-16 strings.
function getDocuments(item) {
  let start = 0;
  item.documentsWithOffsets ??= item.documents.map((documentIndex) => {
    const { lines: textIndices, ...fields } = data.documents[documentIndex];
    const lines = textIndices.map((textIndex, lineIndex) => {
      const text = data.texts[textIndex];
      const line = { number: lineIndex + 1, text, start, end: start + Array.from(text).length, removedBefore: [] };
      start = line.end + 1;
      return line;
    });
    start += DOCUMENT_BREAK_LENGTH - 1;
    for (const [addedStart, addedEnd, removedIndices] of fields.hunks ?? []) {
      lines[Math.min(addedStart, lines.length - 1)].removedBefore = removedIndices.map((textIndex) => data.texts[textIndex]);
      for (const line of lines.slice(addedStart, addedEnd)) line.isAdded = true;
    }
    return { ...fields, lines };
  });
  return item.documentsWithOffsets;
}

function countChanges(lines) {
  const addedCount = lines.filter((line) => line.isAdded).length;
  return [addedCount, lines.reduce((count, line) => count + line.removedBefore.length, 0)];
}

function formatChanges(lines) {
  const [addedCount, removedCount] = countChanges(lines);
  return addedCount + removedCount ? `+${addedCount} −${removedCount}` : "";
}

// A mark is { start, end, kind, label, collapsed }. An empty one marks a deletion; a collapsed one expands no lines.
function overlapsLine(mark, line) {
  return mark.start <= line.end && (mark.start === mark.end ? mark.start >= line.start : mark.end > line.start);
}

// A quote's label follows it, like a footnote. So does every label in code, where it would shift the indentation.
function getLabelOffset(mark, line, isProse) {
  if (mark.start === mark.end || (isProse && mark.kind !== "quote")) return mark.start;
  return mark.end === line.end + 1 ? line.end : mark.end;
}

function renderLine(line, marks, isProse, isTruncated) {
  const characters = Array.from(line.text);
  const clampOffset = (offset) => Math.min(Math.max(offset, line.start), line.end);
  const markOffsets = marks.flatMap((mark) => [clampOffset(mark.start), clampOffset(mark.end)]);
  const boundaries = [...new Set([line.start, line.end, ...markOffsets])].sort((a, b) => a - b);
  const content = createElement("span.line-text");
  boundaries.forEach((start, index) => {
    for (const mark of marks) {
      if (!mark.label || getLabelOffset(mark, line, isProse) !== start) continue;
      const label = createElement(`span.label.label-${mark.kind}`);
      label.dataset.label = mark.label;
      content.append(label);
    }
    if (index === boundaries.length - 1) return;
    const end = boundaries[index + 1];
    const kinds = new Set(marks.filter((mark) => mark.start <= start && end <= mark.end).map((mark) => mark.kind));
    const segment = characters.slice(start - line.start, end - line.start);
    let text = segment.join("");
    if (isTruncated && !kinds.size && segment.length > MAX_CONTEXT_LENGTH) {
      if (start === line.start && marks.length) {
        text = segment.slice(-MAX_CONTEXT_LENGTH).join("").replace(/^(\S{0,20} )?/u, "… ");
      } else if (end === line.end) {
        text = `${segment.slice(0, MAX_CONTEXT_LENGTH).join("").replace(/ \S{0,20}$/u, "")} …`;
      }
    }
    content.append(kinds.size ? createElement(["mark", ...kinds].join("."), text) : escapeControlCharacters(text));
  });
  const isBlank = !line.text.trim() && !line.isAdded && !content.querySelector(".label");
  const element = createElement(isBlank ? "div.line.blank" : "div.line", content);
  element.dataset.number = line.number;
  element.classList.toggle("added", Boolean(line.isAdded));
  return [...line.removedBefore.map((text) => createElement("div.line.removed", createElement("span.line-text", text))), element];
}

// Returns, for each of `lines`, whether it is within `contextLineCount` non-blank lines of a mark or expanded change.
function findVisibleLines(lines, marksByLine, contextLineCount, expandsChanges) {
  const isChanged = (line) => expandsChanges && (line.isAdded || line.removedBefore.length);
  const nonBlankIndices = lines.flatMap((line, index) => (line.text.trim() || marksByLine[index].length || isChanged(line) ? [index] : []));
  const isVisible = lines.map(() => false);
  const lineCounts = new Map();
  nonBlankIndices.forEach((lineIndex, position) => {
    const marks = marksByLine[lineIndex].filter((mark) => {
      lineCounts.set(mark, (lineCounts.get(mark) ?? 0) + 1);
      return !mark.collapsed && (mark.kind !== "quote" || lineCounts.get(mark) <= MAX_QUOTE_LINES);
    });
    if (!marks.length && !isChanged(lines[lineIndex])) return;
    const radius = lines[lineIndex].text.length > MAX_CONTEXT_LENGTH ? 0 : contextLineCount;
    const first = nonBlankIndices[Math.max(position - radius, 0)];
    const last = nonBlankIndices[Math.min(position + radius, nonBlankIndices.length - 1)];
    isVisible.fill(true, first, last + 1);
  });
  return isVisible;
}

function renderFileHeading(file, documents) {
  let description = file.isEarlier ? "earlier chapter" : file === documents[0] ? "under review" : "context";
  if (file.hunks) {
    const origin = !file.oldPath ? "new file" : file.oldPath !== file.name && `renamed from ${file.oldPath}`;
    description = [origin, formatChanges(file.lines)].filter(Boolean).join(", ");
  }
  return createElement("p.file", file.name, (file.hunks || documents.length > 1) && createElement("span.file-role", ` · ${description}`));
}

// Renders `item` with its `marks`. Lines and documents far from any mark are collapsed or, if `isExcerpt`, omitted.
function renderPassage(item, marks, isExcerpt = false) {
  const container = createElement(item.prose ? "div.passage.prose" : "div.passage.code");
  const documents = getDocuments(item);
  const [addedCount, removedCount] = countChanges(documents.flatMap((file) => (file.hunks ? file.lines : [])));
  const expandsChanges = !isExcerpt && addedCount + removedCount <= MAX_EXPANDED_DIFF_LINES;
  if (item.title !== null) container.append(createElement("p.commit", item.title || "(no title)"));

  function renderDocument(file) {
    const { lines } = file;
    const marksByLine = lines.map((line) => marks.filter((mark) => overlapsLine(mark, line)));
    const isVisible = findVisibleLines(lines, marksByLine, item.prose ? 1 : 3, expandsChanges);
    const renderRange = (start, end) =>
      lines.slice(start, end).map((line, index) => renderLine(line, marksByLine[start + index], item.prose, isExcerpt));
    const element = createElement(file.hunks ? "div.diff" : "div", renderFileHeading(file, documents));
    for (let start = 0, end; start < lines.length; start = end) {
      end = isVisible.indexOf(!isVisible[start], start);
      end = end < 0 ? lines.length : end;
      const [first, last, changes] = [start, end, formatChanges(lines.slice(start, end))];
      const isInterior = start > 0 && end < lines.length;
      if (isVisible[start] || (end - start < 2 && !lines[start].text.trim() && !changes)) {
        if (isVisible[start] || isInterior) element.append(createElement("div", renderRange(start, end)));
      } else if (!isExcerpt) {
        const range = end - start > 1 ? `lines ${start + 1}–${end}` : `line ${end}`;
        element.append(createExpander(`Show ${range}${changes && ` (${changes})`}`, () => renderRange(first, last)));
      } else if (isInterior) {
        element.append(createElement("p.file", "⋮"));
      }
    }
    return element;
  }

  const isMarked = ({ lines }) => marks.some((mark) => !mark.collapsed && mark.start <= lines.at(-1).end && mark.end >= lines[0].start);
  const inReadingOrder = [...documents.filter((file) => file.isEarlier), ...documents.filter((file) => !file.isEarlier)];
  const expanded = inReadingOrder.filter(isMarked);
  if (!isExcerpt) expanded.push(...documents.filter((file, index) => (file.hunks || !index) && !isMarked(file)));
  const collapsed = inReadingOrder.filter((file) => !expanded.includes(file));
  container.append(...expanded.map(renderDocument));
  if (collapsed.length && !isExcerpt) {
    const noun = collapsed.every((file) => file.isEarlier) ? "more earlier chapter" : "more file";
    container.append(createExpander(`Show ${formatCount(collapsed.length, noun)}`, () => collapsed.map(renderDocument)));
  }
  return container;
}

// Returns the visible quote in `passage` that is nearest to `button`, or else the nearest other visible mark.
function findNearestMark(passage, button) {
  const getDistance = (mark) => Math.abs(mark.getBoundingClientRect().top - button.getBoundingClientRect().top);
  const { top, bottom } = dialog.getBoundingClientRect();
  const marks = [...passage.querySelectorAll("mark, .label")].sort((a, b) => getDistance(a) - getDistance(b));
  const isInView = (mark) => mark.getBoundingClientRect().bottom > top && mark.getBoundingClientRect().top < bottom;
  return marks.find((mark) => mark.matches(".quote") && isInView(mark)) ?? marks.find(isInView);
}

// Expanding lines above a mark would push it out of view, so the dialog scrolls by the same distance.
function createExpander(label, renderContent) {
  const button = createButton("button.expander", label, () => {
    const mark = findNearestMark(button.closest(".passage"), button);
    const previousTop = mark?.getBoundingClientRect().top;
    const content = createElement("div", renderContent());
    content.tabIndex = -1;
    button.replaceWith(content);
    content.focus({ preventScroll: true });
    if (mark) dialog.scrollTop += mark.getBoundingClientRect().top - previousTop;
  });
  return button;
}
