// Markdown to elements. Text only ever becomes text nodes, so nothing that a model writes is markup.

const DEEPEST = 12;
const FENCE = /^( *)(`{3,}|~{3,})\s*([^`\s]*)[^`]*$/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)$/;
const RULE = /^ {0,3}([-*_])( *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+$/;
const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_~[\]|#>])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,2000}?)\k<ticks>/,
    /!?\[(?<label>[^\]\n]{1,500})\]\((?<address>https?:\/\/(?:[^\s()]|\([^\s()]*\))+)\)/,
    /\*\*(?=\S)(?<strong>.{0,2000}?\S)\*\*(?!\*)/,
    /~~(?=\S)(?<del>.{0,2000}?\S)~~/,
    /(?<![\p{L}\p{N}*_])(?<mark>[*_])(?![\s*_])(?<em>.{0,2000}?[^\s*_])\k<mark>(?![\p{L}\p{N}*_])/u,
  ]
    .map((part) => part.source)
    .join("|"),
  "gu",
);

export function element(name, properties = {}, children = []) {
  const node = Object.assign(document.createElement(name), properties);
  for (const child of children) node.append(child);
  return node;
}

function span(found, depth) {
  if (found.escaped) return found.escaped;
  if (found.code) return element("code", {}, [found.code]);
  if (found.address) {
    // An image becomes a link too: loading it would tell another host what the conversation holds.
    const properties = { href: found.address, title: found.address, target: "_blank", rel: "noopener noreferrer" };
    return element("a", properties, [found.label]);
  }
  const name = ["strong", "del", "em"].find((kind) => found[kind]);
  return element(name, {}, inline(found[name], depth + 1));
}

function inline(text, depth = 0) {
  if (depth > DEEPEST) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(end, match.index), span(match.groups, depth));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

const indentOf = (line) => line.length - line.replace(/^ +/, "").length;
const outdent = (line, spaces) => line.slice(Math.min(spaces, indentOf(line)));

/** Removes and returns the first lines that pass the test. */
function take(lines, test) {
  const end = lines.findIndex((line) => !test(line));
  return lines.splice(0, end < 0 ? lines.length : end);
}

function code(lines) {
  const [, indent, fence, language] = lines.shift().match(FENCE);
  const closes = (line) => line.trim().startsWith(fence) && /^(`+|~+)$/.test(line.trim());
  const body = take(lines, (line) => !closes(line));
  lines.shift();
  const text = body.map((line) => outdent(line, indent.length)).join("\n");
  const copy = element("button", { type: "button", hidden: !navigator.clipboard }, ["Copy"]);
  copy.onclick = () => navigator.clipboard.writeText(text).then(() => (copy.textContent = "Copied"));
  const caption = element("figcaption", {}, [language, copy]);
  return element("figure", {}, [caption, element("pre", {}, [element("code", {}, [text])])]);
}

function list(lines, depth) {
  const [, indent, marker] = lines[0].match(ITEM);
  const isNumber = (text) => /\d/.test(text);
  const isSibling = (match) => match && match[1].length < indent.length + 2 && isNumber(match[2]) === isNumber(marker);
  const items = [];
  while (isSibling(lines[0]?.match(ITEM))) {
    const width = lines[0].match(ITEM)[0].length;
    const first = lines.shift().slice(width);
    const rest = take(lines, (line) => !line.trim() || indentOf(line) >= indent.length + 2);
    items.push(element("li", {}, blocks([first, ...rest.map((line) => outdent(line, width))], depth + 1)));
  }
  return isNumber(marker) ? element("ol", { start: parseInt(marker, 10) }, items) : element("ul", {}, items);
}

function table(lines) {
  const row = (line, name) => {
    const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
    return element("tr", {}, cells.map((cell) => element(name, {}, inline(cell.trim()))));
  };
  const [head, , ...body] = take(lines, (line) => line.includes("|"));
  return element("table", {}, [row(head, "th"), ...body.map((line) => row(line, "td"))]);
}

const opensTable = (lines, at) => lines[at].includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");

function paragraph(lines) {
  const interrupts = (at) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(lines[at]));
  let end = 1;
  while (lines[end]?.trim() && !interrupts(end) && !opensTable(lines, end)) end += 1;
  return element("p", {}, inline(lines.splice(0, end).join("\n").trim()));
}

/** Removes the first block from the lines. */
function block(lines, depth) {
  const [line] = lines;
  if (depth > DEEPEST) return paragraph(lines);
  if (FENCE.test(line)) return code(lines);
  if (HEADING.test(line)) {
    const [, level, text] = lines.shift().match(HEADING);
    return element(`h${level.length}`, {}, inline(text));
  }
  if (RULE.test(line)) {
    lines.shift();
    return element("hr");
  }
  if (QUOTE.test(line)) {
    const quoted = take(lines, (next) => QUOTE.test(next)).map((next) => next.replace(QUOTE, ""));
    return element("blockquote", {}, blocks(quoted, depth + 1));
  }
  if (ITEM.test(line)) return list(lines, depth);
  return opensTable(lines, 0) ? table(lines) : paragraph(lines);
}

function blocks(lines, depth) {
  const nodes = [];
  while (lines.length > 0) {
    if (lines[0].trim()) nodes.push(block(lines, depth));
    else lines.shift();
  }
  return nodes;
}

/** Leaves the blocks that have not changed alone, so that a selection survives while the text grows. */
export function showMarkdown(container, text) {
  const nodes = blocks(text.split(/\r?\n/), 0);
  const shown = [...container.children];
  nodes.forEach((node, index) => {
    if (!shown[index]) container.append(node);
    else if (!shown[index].isEqualNode(node)) shown[index].replaceWith(node);
  });
  for (const extra of shown.slice(nodes.length)) extra.remove();
}
