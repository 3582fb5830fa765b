// The catalogue's page. Users' text reaches the document only as text nodes.
"use strict";
const PAGE_SIZE = 50, NEIGHBOURS = 6, TAGS_SHOWN = 6, MARGIN = 22, DISAGREEMENT = 0.15;
const VIEWS = { lyrics: "Words", audio: "Sound", chords: "Chords" };
const $ = id => document.getElementById(id);
const { labels, quadrants, tags, tagThreshold, leastTagged, colours, folder } = JSON.parse($("settings").textContent);
const songs = JSON.parse($("songs").textContent).slice(1).map((fields, row) => {
  const [key, hasPage, title, artist, album, seconds, audio, mood, valence, arousal, neutral,
         emotions, shares, by, outline, offset, emotion, tagged] = fields;
  return { row, key, hasPage, title, artist, album, seconds, audio, mood, valence, arousal, neutral,
           emotions, shares, by, outline, offset, emotion, tags: tagged && tagged.map(share => share / 1e4),
           placed: valence !== null && arousal !== null };
});
// A recording that the library has twice: each of its songs has them all as `copies`, the best first.
for (const rows of JSON.parse($("copies").textContent)) {
  const copies = rows.map(row => songs[row]);
  for (const song of copies) song.copies = copies;
}
function once(list) {
  const listed = new Set(list);
  return list.filter(song => !song.copies || song.copies.find(copy => listed.has(copy)) === song);
}
const state = { mood: new Set(), emotion: new Set(), tag: new Set(), area: [null, null, null, null],
                ticked: new Set(), sort: "Title", reversed: false, page: 0, chosen: null, likeness: null };
let sorted = songs, shown = songs;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const colour = mood => Object.hasOwn(colours, mood) ? colours[mood] : "#9aa3b0";
const dot = mood => element("i", { className: "dot", style: `background: ${colour(mood)}` });
const count = number => number.toLocaleString("en");
const signed = value => value === null ? "" : (value <= -0.005 ? "−" : "+") + Math.abs(value).toFixed(2);
const percent = share => `${Math.round(100 * share)}%`;
const clock = time => time ? `${Math.floor(time / 60)}:${String(Math.floor(time % 60)).padStart(2, "0")}` : "";
const byline = song => [song.artist, song.album].filter(Boolean).join(" · ");
const fullName = song => [song.artist, song.title].filter(Boolean).join(" - ");
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

// Sorting and filtering

const collator = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" });
const BY_TAGS = "Chosen tags";
const tagStrength = song => song.tags &&  // The geometric mean, as in `jaxmer playlist`.
  [...state.tag].reduce((product, name) => product * song.tags[tags.indexOf(name)], 1) ** (1 / state.tag.size);
let leastStrength = 0;
function chooseTags() {
  const ranked = Float64Array.from(songs.filter(song => song.tags), tagStrength).sort().reverse();
  leastStrength = Math.min(tagThreshold, ranked[Math.ceil(leastTagged * ranked.length) - 1]);
  sortBy(state.tag.size ? BY_TAGS : "Title");
}
const sorts = new Map([  // A text sorts upward, a number downward, and a song with neither last.
  ["Title", song => song.title], ["Artist", song => song.artist || null], ["Album", song => song.album || null],
  ["Mood", song => song.mood], ["Valence", song => song.valence], ["Arousal", song => song.arousal],
  ["Length", song => song.seconds],
  ...quadrants.map((name, at) => [`Most ${name}`, song => song.shares && song.shares[at]]),
  ...labels.map((name, at) => [`Most ${name}`, song => song.emotions && song.emotions[at] * (1 - song.neutral)]),
  ...tags.length ? [[BY_TAGS, song => state.tag.size ? tagStrength(song) : null]] : [],
]);
$("sort").append(...[...sorts.keys()].map(name => new Option(name)));

function sortBy(name, reversed = false) {
  Object.assign(state, { sort: name, reversed });
  $("sort").value = name;
  const values = songs.map(sorts.get(name)), sign = reversed ? -1 : 1;
  const isText = values.some(value => typeof value === "string");
  const compare = isText ? collator.compare : (a, b) => b - a;
  sorted = songs.filter(song => values[song.row] !== null)
    .sort((a, b) => sign * compare(values[a.row], values[b.row]))
    .concat(songs.filter(song => values[song.row] === null));
  for (const heading of document.querySelectorAll("#songs-table th"))
    heading.ariaSort = heading.textContent !== name ? null : isText !== reversed ? "ascending" : "descending";
  filter();
}

function filter() {
  const words = plain($("search").value).split(/\s+/).filter(Boolean);
  const [left, right, bottom, top] = state.area, hasArea = state.area.some(edge => edge !== null);
  const between = (value, low, high) => value !== null && value >= (low ?? -Infinity) && value <= (high ?? Infinity);
  shown = sorted.filter(song =>
    (!state.mood.size || state.mood.has(song.mood))
    && (!state.tag.size || (song.tags && tagStrength(song) >= leastStrength))
    && (!state.emotion.size || state.emotion.has(song.emotion))
    && (!hasArea || (between(song.valence, left, right) && between(song.arousal, bottom, top)))
    && words.every(word => (song.text ??= plain(`${song.title} ${byline(song)}`)).includes(word)));
  $("clear").hidden = !(words.length || hasArea || state.mood.size || state.emotion.size || state.tag.size);
  const total = `${count(songs.length)} song${songs.length === 1 ? "" : "s"}`;
  $("status").textContent = $("clear").hidden ? total : `${count(shown.length)} of ${total}`;
  showPage(0);
  showSaving();
  drawSongs();
}

const chips = { mood: songs.some(song => song.shares) ? [...quadrants, "neutral"] : [], tag: tags,
                emotion: [...new Set([...labels, "neutral"])] };
for (const [group, names] of Object.entries(chips)) {
  const box = $(`${group}-chips`);
  for (const name of names) {
    const having = songs.filter(song => group === "tag" ? song.tags : song[group] === name).length;
    if (!having) continue;
    const chip = element("button", { className: "chip", ariaPressed: "false" },
                         ...group === "tag" ? [name] : [dot(name), name, element("small", {}, count(having))]);
    chip.onclick = () => {
      if (!state[group].delete(name)) state[group].add(name);
      chip.ariaPressed = state[group].has(name);
      if (group === "tag") chooseTags(); else filter();
    };
    box.append(chip);
  }
  box.parentNode.hidden = !box.children.length;
}

const edges = [...document.querySelectorAll("#area input")];
function setArea(area) {
  state.area = area;
  edges.forEach((input, at) => input.value = area[at] ?? "");
  filter();
}
$("area").oninput = () => {
  state.area = edges.map(input => input.value === "" ? null : input.valueAsNumber);
  filter();
};
$("search").oninput = filter;
$("sort").onchange = () => sortBy($("sort").value);
$("reverse").onclick = () => sortBy(state.sort, !state.reversed);
for (const button of document.querySelectorAll("#songs-table th button"))
  button.onclick = () => sortBy(button.textContent, state.sort === button.textContent && !state.reversed);
$("clear").onclick = () => {
  $("search").value = "";
  $("search").focus();
  for (const group in chips) state[group].clear();
  if (state.sort === BY_TAGS) sortBy("Title");
  for (const chip of document.querySelectorAll(".chip")) chip.ariaPressed = "false";
  setArea([null, null, null, null]);
};

// The list, a page at a time

function listRow(song) {
  const tick = element("input", { type: "checkbox", checked: state.ticked.has(song), disabled: !song.audio,
                                  ariaLabel: `Put ${song.title} in the playlist` });
  tick.onchange = () => { state.ticked[tick.checked ? "add" : "delete"](song); showSaving(); };
  const number = (text, label) => {
    const cell = element("td", { className: "number" }, ...text ? [text] : []);
    if (label) cell.dataset.label = label;
    return cell;
  };
  return element("tr", { song, onclick: event => event.target === tick || choose(song, true) },
    element("td", {}, tick),
    element("td", { className: "name" }, element("button", { className: "link title", dir: "auto" }, song.title),
            element("bdi", { className: "quiet" }, byline(song))),
    element("td", { className: "mood" }, ...song.mood ? [dot(song.mood), song.mood] : []),
    number(signed(song.valence), "valence"), number(signed(song.arousal), "arousal"), number(clock(song.seconds)));
}

function showPage(page) {
  const first = (state.page = page) * PAGE_SIZE, last = Math.min(first + PAGE_SIZE, shown.length);
  $("list").replaceChildren(...shown.slice(first, last).map(listRow));
  $("pager").hidden = shown.length <= PAGE_SIZE;
  $("place").textContent = `${count(first + 1)} to ${count(last)}`;
  $("previous").disabled = !page;
  $("next").disabled = last === shown.length;
  markChosen();
}
function markChosen() {
  for (const row of $("list").rows) row.ariaCurrent = row.song === state.chosen ? "true" : null;
}
function focusSong(place, part = ".title") {
  if (place < 0 || place >= shown.length) return;
  if (Math.floor(place / PAGE_SIZE) !== state.page) showPage(Math.floor(place / PAGE_SIZE));
  const row = $("list").rows[place % PAGE_SIZE];
  (row.querySelector(`${part}:enabled`) ?? row.querySelector(".title")).focus();
}
$("previous").onclick = () => focusSong((state.page - 1) * PAGE_SIZE);
$("next").onclick = () => focusSong((state.page + 1) * PAGE_SIZE);
$("list").onkeydown = event => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const place = state.page * PAGE_SIZE + event.target.closest("tr").sectionRowIndex;
  focusSong(place + step, event.target.localName);
};
$("search").onkeydown = event => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  focusSong(0);
};

// The playlist: the ticked songs, or else each recording that is listed

const playlist = () => state.ticked.size ? [...state.ticked] : once(shown.filter(song => song.audio));
function showSaving() {
  const size = playlist().length;
  $("save").textContent = `Save ${count(size)}${state.ticked.size ? " ticked" : ""} as a playlist`;
  $("save").disabled = !size;
  $("untick").hidden = !state.ticked.size;
}
function playlistEntry(song) {
  const unsafe = /[\p{Cc}\p{Cs}\u2028\u2029]/gu;
  let path = `file://${song.audio}`;
  try {
    if (decodeURIComponent(song.audio).search(unsafe) < 0) path = decodeURIComponent(song.audio).replace(/^\/(?=[A-Z]:)/i, "");
  } catch { /* The name is not UTF-8, and stays a URL. */ }
  if (song.offset !== null)
    path = `#EXTVLCOPT:start-time=${song.offset.toFixed(2)}\n` +
           `#EXTVLCOPT:stop-time=${(song.offset + song.seconds).toFixed(2)}\n${path}`;
  return `#EXTINF:${Math.round(song.seconds ?? -1)},${fullName(song).replace(unsafe, " ")}\n${path}\n`;
}
$("save").onclick = () => {
  const file = new Blob(["#EXTM3U\n", ...playlist().map(playlistEntry)], { type: "audio/x-mpegurl" });
  const name = [...state.mood, ...state.tag, ...state.emotion].join(" ") || "playlist";
  element("a", { href: URL.createObjectURL(file), download: `${name}.m3u8` }).click();
};
$("untick").onclick = () => { state.ticked.clear(); showPage(state.page); showSaving(); $("save").focus(); };

// The map

const map = $("map"), layer = document.createElement("canvas"), placed = songs.filter(song => song.placed);
const extent = placed.reduce(([low, high], { valence, arousal }) =>
  [Math.min(low, valence, arousal), Math.max(high, valence, arousal)], [Infinity, -Infinity]);
const isSigned = placed.some(song => song.shares) || (extent[0] >= -1 && extent[1] <= 1);
const reach = Math.max(0.3, Math.ceil(10 * Math.max(-extent[0], extent[1])) / 10);
const [low, high] = isSigned ? [-reach, reach] : [Math.floor(extent[0]), Math.floor(extent[1]) + 1];
let side = 0, hovered = null, drag = null;
const toX = valence => MARGIN + (valence - low) / (high - low) * (side - 2 * MARGIN);
const toY = arousal => side - toX(arousal);
const toValue = x => Math.round(100 * (low + (x - MARGIN) / (side - 2 * MARGIN) * (high - low))) / 100;
const ink = name => getComputedStyle(map).getPropertyValue(`--${name}`);
map.hidden = $("hint").hidden = $("area").parentNode.hidden = !placed.length;

function drawSongs() {
  if (map.hidden) return;
  side = map.clientWidth;
  layer.width = layer.height = map.width = map.height = side * devicePixelRatio;
  const pen = layer.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.fillStyle = ink("rule");
  pen.fillRect(MARGIN, side / 2, side - 2 * MARGIN, 1);
  pen.fillRect(side / 2, MARGIN, 1, side - 2 * MARGIN);
  const radius = size => Math.min(5.5, Math.max(1.1, side / 5 / Math.sqrt(size)));
  const spot = (song, r) => {
    const x = toX(song.valence), y = toY(song.arousal);
    if (r < 2) return pen.fillRect(x - r, y - r, 2 * r, 2 * r);  // Quicker, and too small to tell.
    pen.beginPath();
    pen.arc(x, y, r, 0, 7);
    pen.fill();
  };
  if (shown.length < songs.length) for (const song of placed) spot(song, radius(placed.length));
  pen.globalAlpha = 0.85;
  for (const song of shown) {
    pen.fillStyle = colour(song.mood);
    if (song.placed) spot(song, radius(shown.length));
  }
  pen.globalAlpha = 1;
  pen.fillStyle = ink("quiet");
  pen.font = "12px system-ui, sans-serif";
  const write = (text, x, y, align) => { pen.textAlign = align; pen.fillText(text, x, y); };
  write(`valence, ${low} to ${high} →`.replace("-", "−"), side / 2, side - 7, "center");
  if (isSigned) {
    write("angry", 8, 16, "left");
    write("happy", side - 8, 16, "right");
    write("sad", 8, side - 7, "left");
    write("relaxed", side - 8, side - 7, "right");
  }
  pen.rotate(-Math.PI / 2);
  write("arousal →", -side / 2, 15, "center");
  drawMarks();
}

function drawMarks() {
  if (map.hidden) return;
  const pen = map.getContext("2d");
  pen.reset();
  pen.drawImage(layer, 0, 0);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.strokeStyle = ink("ink");
  const ring = (song, radius, width) => {
    if (!song?.placed) return;
    pen.lineWidth = width;
    pen.beginPath();
    pen.arc(toX(song.valence), toY(song.arousal), radius, 0, 7);
    pen.stroke();
  };
  for (const song of state.chosen?.neighbours ?? []) ring(song, 6.5, 1);
  ring(state.chosen, 9, 2.5);
  ring(hovered, 8, 1.5);
  const area = drag?.area ?? state.area;
  if (area.every(edge => edge === null)) return;
  const [left, right, bottom, top] = area.map((edge, at) => edge ?? (at % 2 ? high : low));
  pen.lineWidth = 1;
  pen.setLineDash([4, 3]);
  pen.strokeRect(toX(left), toY(top), toX(right) - toX(left), toY(bottom) - toY(top));
}

function cheapest(cost) {
  let best = null, least = Infinity;
  for (const song of shown) {
    const found = song.placed ? cost(toX(song.valence), toY(song.arousal), song) : Infinity;
    if (found < least) [best, least] = [song, found];
  }
  return best;
}
const songAt = ({ offsetX, offsetY }) => cheapest((x, y) => {
  const distance = Math.hypot(x - offsetX, y - offsetY);
  return distance < 16 ? distance : Infinity;
});
function hover(song) {
  hovered = song;
  $("hint").textContent = song
    ? `${fullName(song)}: ${song.mood ?? "no mood"}, valence ${signed(song.valence)}, arousal ${signed(song.arousal)}`
    : "Click a song, or drag across an area. The arrow keys and Enter work too.";
  drawMarks();
}
map.onpointerdown = event => {
  drag = { x: event.offsetX, y: event.offsetY, area: null };
  map.setPointerCapture(event.pointerId);
};
map.onpointermove = event => {
  const { offsetX: x, offsetY: y } = event;
  if (!drag) return hover(songAt(event));
  if (!drag.area && Math.hypot(x - drag.x, y - drag.y) < 6) return;
  const ordered = (a, b) => [Math.min(a, b), Math.max(a, b)].map(toValue);
  drag.area = [...ordered(drag.x, x), ...ordered(side - drag.y, side - y)];
  drawMarks();
};
map.onpointerup = event => {
  const area = drag?.area, song = songAt(event);
  drag = null;
  if (area) setArea(area);
  else if (song) choose(song);
  else setArea([null, null, null, null]);
};
map.onpointercancel = map.onpointerleave = () => { drag = null; hover(null); };
map.onkeydown = event => {
  if (event.key === "Enter" && hovered) return choose(hovered, true);
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!way) return;
  event.preventDefault();
  const from = [hovered, state.chosen].find(song => song?.placed);
  const [x0, y0] = from ? [toX(from.valence), toY(from.arousal)] : [side / 2, side / 2];
  const least = shown.length > 500 ? 6 : 0;  // In a crowd, a step must get somewhere.
  hover(cheapest((x, y) => {
    const along = (x - x0) * way[0] + (y - y0) * way[1], across = Math.abs((x - x0) * way[1] + (y - y0) * way[0]);
    return along > least ? along + 2 * across : Infinity;
  }) ?? hovered);
};
new ResizeObserver(() => map.clientWidth === side || drawSongs()).observe(map);
matchMedia("(prefers-color-scheme: dark)").onchange = drawSongs;

// Likeness, as `jaxmer similar` computes it

let spaces = null;
function readVectors() {
  const found = new Map();
  for (const block of document.querySelectorAll("script[data-vectors]")) {
    const bytes = Uint8Array.fromBase64?.(block.textContent) ?? decode(block.textContent);
    const width = Number(block.dataset.width), size = bytes.length / (4 + width);
    if (!found.has(block.dataset.vectors)) found.set(block.dataset.vectors, []);
    new Int32Array(bytes.buffer, 0, size).forEach((row, at) => {
      found.get(block.dataset.vectors)[row] = new Int8Array(bytes.buffer, 4 * size + at * width, width);
    });
  }
  return [...found.values()];
}
function decode(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}
function cosine(a, b) {
  let ab = 0, aa = 0, bb = 0;
  for (let at = 0; at < a.length; at++) { ab += a[at] * b[at]; aa += a[at] * a[at]; bb += b[at] * b[at]; }
  return ab / (Math.sqrt(aa * bb) || 1);
}
function likeness(song) {
  const inputs = (spaces ??= readVectors()).filter(vectors => vectors[song.row]);
  const scores = songs.map(() => null);
  if (!spaces.length && song.placed)  // The catalogue has no vectors.
    for (const other of placed) scores[other.row] = -Math.hypot(other.valence - song.valence, other.arousal - song.arousal);
  for (const vectors of inputs) {
    const cosines = vectors.map(vector => cosine(vector, vectors[song.row]));
    const mean = cosines.reduce((a, b) => a + b) / cosines.reduce(size => size + 1, 0);
    cosines.forEach((value, row) => scores[row] += value - mean);  // A missing input counts as the mean.
  }
  for (const copy of song.copies ?? []) if (copy !== song) scores[copy.row] = null;
  return scores;
}

// The chosen song

const player = document.querySelector("audio");
let addresses = [], opener = null;
function relativeAddress(path) {
  const from = folder.split("/").filter(Boolean), to = path.split("/").filter(Boolean);
  while (from.length && from[0] === to[0]) { from.shift(); to.shift(); }
  return ["."].concat(from.map(() => ".."), to).join("/");
}
confine(player, () => state.chosen);
player.onerror = () => {
  if (addresses.length) player.src = addresses.shift();
  else $("unplayable").hidden = false;
};

function shareBars(heading, names, shares, most = Infinity) {
  if (!shares) return "";
  const rows = names.map((name, at) => [name, shares[at]]).sort((a, b) => b[1] - a[1]).slice(0, most).flatMap(([name, share]) => [
    element("span", {}, name),
    element("span", { className: "bar", style: `width: ${100 * share}%; background: ${colour(name)}` }),
    element("span", { className: "number" }, percent(share))]);
  return element("section", {}, element("h3", {}, heading), element("div", { className: "shares" }, ...rows));
}
function places(song) {
  if (song.valence === null) return [];
  const views = Object.entries(song.by).map(([name, place]) => [VIEWS[name], place]);
  const rows = [["Song", [song.valence, song.arousal]], ...views.length > 1 ? views : []].map(([name, place]) =>
    element("tr", {}, element("th", { scope: "row" }, name),
            ...place.map(value => element("td", { className: "number" }, signed(value)))));
  const headings = ["", "Valence", "Arousal"].map(name => element("th", { className: "number" }, name));
  const table = element("table", { className: "places" },
                        element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
  const [words, sound] = ["lyrics", "audio"].map(name => song.by[name]?.[0] ?? 0);
  if (words * sound > 0 || Math.min(Math.abs(words), Math.abs(sound)) < DISAGREEMENT) return [table];
  const opposed = words < 0 ? "Dark words over bright sound" : "Bright words over dark sound";
  return [table, element("p", { className: "clash" }, opposed)];
}
function neighbour(song) {
  const button = element("button", { className: "link title", dir: "auto", onclick: () => choose(song, true) }, song.title);
  return element("li", {}, dot(song.mood), element("span", {}, button, element("bdi", { className: "quiet" }, song.artist)));
}

function choose(song, moveFocus = false) {
  if (!$("song").contains(document.activeElement)) opener = document.activeElement;
  const address = song ? `#${encodeURIComponent(song.key)}` : "";
  if (song !== state.chosen) show(song);
  if (address !== location.hash) location.hash = address || "-";
  if (moveFocus) (song ? $("details").querySelector("h2") : opener)?.focus({ preventScroll: true });
}
function show(song) {
  state.chosen = song;
  $("details").hidden = !song;
  $("invitation").hidden = Boolean(song);
  $("unplayable").hidden = true;
  player.hidden = !song?.audio;
  player.pause();
  if (song?.audio) {
    addresses = [`file://${song.audio}`];
    player.src = relativeAddress(song.audio);
  }
  if (song) describe(song);
  markChosen();
  drawMarks();
}
function describe(song) {
  $("details").querySelector("h2").textContent = song.title;
  $("byline").textContent = byline(song);
  $("copies-note").textContent = song.copies ? `The library has this recording ${song.copies.length} times.` : "";
  $("outline").replaceChildren(...song.outline.map(([mood, steps]) => element("span", {
    title: mood ?? "not scored", style: `flex: ${steps}; background: ${mood ? colour(mood) : "var(--rule)"}` })));
  $("outline").ariaLabel = song.outline.map(([mood]) => mood ?? "not scored").join(", then ");
  $("timeline").href = `pages/${encodeURIComponent(song.key)}.html`;
  $("timeline").hidden = !song.hasPage;
  $("no-timeline").hidden = song.hasPage;
  const none = song.neutral === null ? "" : ` (chance of none ${percent(song.neutral)})`;
  $("scores").replaceChildren(shareBars("Likeliest tags", tags, song.tags, TAGS_SHOWN),
                              shareBars(`Emotions of the words${none}`, labels, song.emotions),
                              shareBars("Quadrants", quadrants, song.shares), ...places(song));
  const scores = state.likeness = likeness(song);
  song.neighbours = once(songs.filter(other => other !== song && scores[other.row] !== null))
    .sort((a, b) => scores[b.row] - scores[a.row]).slice(0, NEIGHBOURS);
  $("neighbours").replaceChildren(...song.neighbours.map(neighbour));
  $("alike").hidden = !song.neighbours.length;
  $("song").scrollTop = 0;
}
$("more").onclick = () => {
  const scores = state.likeness, name = `Like ${state.chosen.title.slice(0, 20)}`;
  $("sort").querySelector(".like")?.remove();
  $("sort").append(element("option", { className: "like", value: name }, name));
  sorts.set(name, song => scores[song.row]);
  sortBy(name);
  focusSong(0);
};
$("close").onclick = () => choose(null, true);
document.onkeydown = event => {
  if (event.key === "Escape" && state.chosen) choose(null, true);
  if (event.key !== "/" || event.target.matches("input:not([type=checkbox])")) return;
  event.preventDefault();
  $("search").select();
  $("search").focus();
};
window.onhashchange = () => {
  const song = songs.find(song => `#${encodeURIComponent(song.key)}` === location.hash) ?? null;
  if (song !== state.chosen) show(song);
};

sortBy(state.sort);
hover(null);
window.onhashchange();
