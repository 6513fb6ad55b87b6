// Builds the lists from the embedded data, and each diff only when it is opened. Users' text goes in as text nodes.
(() => {
  const PAGE = 100;
  const TONES = { error: "bad", todo: "warn", check: "", done: "good" };
  const byId = (id) => document.getElementById(id);
  const { files, causes } = JSON.parse(byId("code-data").textContent);
  const filesByPath = new Map(files.map((file) => [file.path, Object.assign(file, { findings: [] })]));
  for (const cause of causes) {
    cause.text = [cause.code, cause.message, ...cause.places.map((place) => place[0])].join("\n").toLowerCase();
    for (const [path, line, cell] of cause.places) filesByPath.get(path)?.findings.push({ cause, line, cell });
  }

  function make(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    for (const child of children) element.append(child);
    return element;
  }
  const badge = (level, text) => make("span", `badge ${TONES[level] ?? ""}`, text);
  const where = (line, cell) => (cell ? `cell ${cell}:${line}` : line);

  function item(summary, fill) {
    const details = make("details", "item", make("summary", "", ...summary));
    details.fill = () => details.children.length > 1 || details.append(fill());
    details.addEventListener("toggle", details.fill);
    return details;
  }

  function highlighted(text, other) {
    const [ours, theirs] = [text, other].map((line) => line.match(/\w+|[^]/gu) ?? []);
    let start = 0, end = 0;
    const shared = Math.min(ours.length, theirs.length);
    while (start < shared && ours[start] === theirs[start]) start++;
    while (end < shared - start && ours.at(-1 - end) === theirs.at(-1 - end)) end++;
    const part = (from, to) => ours.slice(from, to).join("");
    return [part(0, start), make("mark", "", part(start, ours.length - end)), part(ours.length - end)];
  }

  function diffRow([left, before, right, after, differs]) {
    const paired = differs && left && right;
    const tone = after.trimStart().startsWith("# porter:") ? "marked" : "new";
    const row = make("tr", "",
      make("td", "number", left || ""),
      make("td", differs && left ? "old" : "", ...(paired ? highlighted(before, after) : [before])),
      make("td", "number", right || ""),
      make("td", differs && right ? tone : "", ...(paired ? highlighted(after, before) : [differs ? after : before])));
    row.dataset.line = left;
    return row;
  }

  function fileBody(file) {
    const body = make("div");
    for (const { cause, line, cell } of file.findings.sort((a, b) => a.cell - b.cell || a.line - b.line)) {
      body.append(make("p", "", link(file.path, line, cell, where(line, cell)), " ", badge(cause.level, cause.code), " ", cause.message));
    }
    if (!file.hunks?.length) {
      body.append(make("p", "muted", file.hunks ? "No line was changed." : "This report has no room for the diff; compare the two files."));
      return body;
    }
    const table = make("table", "diff");
    table.innerHTML = '<col style="width:3.2rem"><col><col style="width:3.2rem"><col><thead><tr><th><th>PyTorch<th><th>MindSpore</thead>';
    for (const hunk of file.hunks) table.append(make("tbody", "", ...hunk.map(diffRow)));
    body.append(table);
    return body;
  }

  function fileItem(file) {
    const levels = Object.entries(file.levels).map(([level, count]) => badge(level, `${count} ${level}`));
    const state = file.status === "unchanged" ? badge("", "nothing to port") : badge("done", "done");
    const uses = make("span", "number muted", file.uses ? `${file.uses} use${file.uses > 1 ? "s" : ""} of PyTorch` : "");
    const summary = [make("code", "grow", file.path), uses, ...(file.edited ? [badge("", "edited")] : []), ...(levels.length ? levels : [state])];
    return (file.element ??= item(summary, () => fileBody(file)));
  }

  function link(path, line, cell, text) {
    const file = filesByPath.get(path);
    if (!file) return make("code", "", text);
    const anchor = make("a", "", make("code", "", text));
    anchor.href = "#code-files";
    anchor.onclick = (event) => {
      event.preventDefault();
      const details = fileItem(file);
      if (!details.isConnected) byId("code-files").prepend(details);
      details.fill();
      details.open = true;
      const row = cell ? null : details.querySelector(`tr[data-line="${line}"]`);
      document.querySelector("#code .target")?.classList.remove("target");
      row?.classList.add("target");
      (row ?? details).scrollIntoView({ block: row ? "center" : "start" });
    };
    return anchor;
  }

  function causeItem(cause) {
    const count = make("span", "number muted", `${cause.places.length}×`);
    return (cause.element ??= item([badge(cause.level, cause.code), make("span", "grow", cause.message), count], () => {
      const places = make("div", "places");
      for (const [path, line, cell] of cause.places) places.append(link(path, line, cell, `${path}:${where(line, cell)}`));
      return places;
    }));
  }

  function show(id, all, matching, build, limit) {
    byId(id).replaceChildren(...matching.slice(0, limit).map(build));
    byId(`${id}-count`).textContent = matching.length === all.length ? all.length : `${matching.length} of ${all.length}`;
    if (!matching.length) byId(id).append(make("p", "muted", "Nothing matches."));
    if (matching.length > limit) {
      const more = make("button", "", `Show the other ${matching.length - limit}`);
      more.onclick = () => show(id, all, matching, build, matching.length);
      byId(id).append(more);
    }
  }

  function fileText(file) {
    const changed = (file.hunks ?? []).flat().filter((row) => row[4]).map((row) => `${row[1]}\n${row[3]}`);
    const findings = file.findings.map(({ cause }) => `${cause.code} ${cause.message}`);
    return [file.path, ...findings, ...changed].join("\n").toLowerCase();
  }

  function update() {
    const words = byId("code-search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const level = byId("code-filter").value;
    const fits = (file) => !level || file.state === level || file.levels[level];
    show("code-causes", causes, causes.filter((cause) => (!level || cause.level === level) && words.every((word) => cause.text.includes(word))), causeItem, PAGE / 5);
    show("code-files", files, files.filter((file) => fits(file) && words.every((word) => (file.text ??= fileText(file)).includes(word))), fileItem, PAGE);
  }
  byId("code-search").addEventListener("input", update);
  byId("code-filter").addEventListener("change", update);
  update();
})();
