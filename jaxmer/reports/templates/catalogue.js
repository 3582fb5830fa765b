// The catalogue's page. Users' text reaches the document only as text nodes.
"use strict";
const PAGE_SIZE = 50, NEIGHBOURS = 6, TAGS_SHOWN = 6, MARGIN = 22, FINGER = 16, PROBES = 8, DISAGREEMENT = 0.15;
const VIEWS = { lyrics: "Words", audio: "Sound", chords: "Chords" };
const $ = id => document.getElementById(id);
const { labels, quadrants, tags, tagThreshold, leastTagged, colours, folder, copies } = JSON.parse($("settings").textContent);
const songs = JSON.parse($("songs").textContent).slice(1).map((fields, row) => {
  const [number, artists, key, hasPage, title, artist, album, seconds, audio, mood, valence, arousal, neutral,
         emotions, shares, by, outline, offset, emotion, tagged, notes] = fields;
  return { row, number, artists, key, hasPage, title, artist, album, seconds, audio, mood, valence, arousal, neutral,
           emotions, shares, by, outline, offset, emotion, notes, tags: tagged && tagged.map(share => share / 1e6),
           placed: valence !== null && arousal !== null };
});
// A song's key names it in the URL, and its number in the data. Another job may have added a number since.
const byKey = new Map(songs.map(song => [song.key, song])), byNumber = new Map(songs.map(song => [song.number, song]));
// A recording that the library has twice: each of its songs has them all as `copies`, the best first.
for (const numbers of copies) {
  const group = numbers.flatMap(number => byNumber.get(number) ?? []);
  for (const song of group) song.copies = group;
}
function once(list) {
  const listed = new Set(list);
  return list.filter(song => !song.copies || song.copies.find(copy => listed.has(copy)) === song);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const colour = mood => Object.hasOwn(colours, mood) ? colours[mood] : "#9aa3b0";
const dot = mood => element("i", { className: "dot", style: `background: ${colour(mood)}` });
const count = number => number.toLocaleString("en");
function fixed(value, digits) {  // Rounds as Python does for the song's own page: a tie goes to the even digit.
  const isTie = value * 2 ** (digits + 1) % 2 === 1;
  return (isTie ? 2 * Math.round(value * 10 ** digits / 2) / 10 ** digits : value).toFixed(digits);
}
const signed = value => value === null ? "" : (1 / value < 0 ? "-" : "+") + fixed(Math.abs(value), 2);
const percent = share => `${fixed(100 * share, 0)}%`;
const clock = time => time ? `${Math.floor(time / 60)}:${String(Math.floor(time % 60)).padStart(2, "0")}` : "";
const byline = song => [song.artist, song.album].filter(Boolean).join(" · ");
const fullName = song => [song.artist, song.title].filter(Boolean).join(" - ");

// The state, all of which is in the URL: #SONG?search=...&tag=...&tag=...

const NO_FILTERS = { search: "", mood: [], tag: [], emotion: [], area: [null, null, null, null] };
const DEFAULTS = { ...NO_FILTERS, sort: "Title", like: "", reversed: false, page: 0, ticked: [], relative: false, cap: 0 };
let state;  // Those, and `chosen`, the open song. `like` and `ticked` hold songs' keys.
let typingIn = null;

function readAddress() {
  const query = new URLSearchParams(`song=${location.hash.slice(1).replace("?", "&")}`);
  const known = (name, isKnown) => [...new Set(query.getAll(name))].filter(isKnown);
  const area = query.getAll("area").map(parseFloat), [like = ""] = known("like", key => byKey.has(key));
  state = {
    chosen: byKey.get(query.get("song")) ?? null,
    search: query.get("search") ?? "",
    ...Object.fromEntries(Object.entries(chips).map(([group, names]) => [group, known(group, name => names.includes(name))])),
    area: NO_FILTERS.area.map((_, at) => Number.isFinite(area[at]) ? area[at] : null),
    sort: known("sort", name => sorts.has(name) && (name !== BY_SIMILARITY || like))[0] ?? DEFAULTS.sort,
    like,
    reversed: query.has("reversed"),
    page: Math.max(0, parseInt(query.get("page")) || 0),
    ticked: known("ticked", key => byKey.get(key)?.audio),
    relative: query.has("relative"),
    cap: Math.max(0, parseInt(query.get("cap")) || 0),
  };
  typingIn = null;
  render();
}
const isDefault = name => String(state[name]) === String(DEFAULTS[name]);
function address() {
  const pairs = Object.keys(DEFAULTS).filter(name => !isDefault(name))
    .flatMap(name => [state[name]].flat().map(value => [name, value ?? ""]));
  return `#${encodeURIComponent(state.chosen?.key ?? "")}${pairs.length || !state.chosen ? "?" : ""}${new URLSearchParams(pairs)}`;
}
// Each change is a step for Back, but all that is typed into one field is one step.
function go(changes, field = null) {
  const before = address(), isRelisted = Object.keys(changes).some(name => LISTING.includes(name));
  Object.assign(state, isRelisted && { page: 0 }, changes);
  render();
  if (address() === before) return;
  history[field && field === typingIn ? "replaceState" : "pushState"](null, "", address());
  typingIn = field;
}
const toggled = (list, item) => list.includes(item) ? list.filter(other => other !== item) : [...list, item];

const ORDER = ["sort", "like", "reversed", "tag"], LISTING = [...ORDER, ...Object.keys(NO_FILTERS)];
let sorted = songs, shown = songs, rendered = {};
function render() {
  const hasChanged = (...names) => names.some(name => String(state[name]) !== String(rendered[name]));
  if (hasChanged(...ORDER)) sort();
  if (hasChanged(...LISTING)) filter();
  state.page = Math.min(state.page, Math.max(0, Math.ceil(shown.length / PAGE_SIZE) - 1));
  if (hasChanged(...LISTING, "page")) showPage();
  showControls();
  if (state.chosen !== rendered.chosen) showSong(state.chosen, rendered.chosen);
  if (hasChanged(...LISTING)) drawSongs(); else drawMarks();
  rendered = { ...state };
}

// Sorting and filtering

const collator = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" });
const BY_TAGS = "Chosen tags", BY_SIMILARITY = "Similarity";
const tagStrength = song => song.tags &&  // The geometric mean, as in `jaxmer playlist`.
  state.tag.reduce((product, name) => product * song.tags[tags.indexOf(name)], 1) ** (1 / state.tag.length);
const sorts = new Map([  // A text sorts upward, a number downward, and a song with neither last.
  ["Title", song => song.title], ["Artist", song => song.artist || null], ["Album", song => song.album || null],
  ["Mood", song => song.mood], ["Valence", song => song.valence], ["Arousal", song => song.arousal],
  ["Length", song => song.seconds],
  ...quadrants.map((name, at) => [`Most ${name}`, song => song.shares && song.shares[at]]),
  ...labels.map((name, at) => [`Most ${name}`, song => song.emotions && song.emotions[at] * (1 - song.neutral)]),
  ...tags.length ? [[BY_TAGS, song => state.tag.length ? tagStrength(song) : null]] : [],
  [BY_SIMILARITY, null],
]);
$("sort").append(...[...sorts.keys()].map(name => new Option(name, name)));

function sort() {
  const seed = state.sort === BY_SIMILARITY && byKey.get(state.like), sign = state.reversed ? -1 : 1;
  const values = seed ? similarities(seed) : songs.map(sorts.get(state.sort));
  const isText = values.some(value => typeof value === "string");
  const compare = isText ? collator.compare : (a, b) => b - a;
  sorted = songs.filter(song => values[song.row] !== null)
    .sort((a, b) => sign * compare(values[a.row], values[b.row]))
    .concat(songs.filter(song => values[song.row] === null));
  if (seed) sorted = [seed, ...sorted.filter(song => !isSameRecording(song, seed))];
  for (const heading of document.querySelectorAll("#songs-table th"))
    heading.ariaSort = heading.textContent !== state.sort ? null : isText !== state.reversed ? "ascending" : "descending";
}

// Search ignores case, accents and punctuation: "AC/DC" finds AC-DC, ACDC and AC DC.
const LETTERS = { Æ: "AE", Œ: "OE", Ø: "O", Ð: "D", Đ: "D", Ħ: "H", Ł: "L", Þ: "TH" };
const PUNCTUATION = /[^\p{L}\p{N}\s]+/gu;
const folded = text => text.replace(/[´ʹʻʼʾʿ]/g, "'").normalize("NFKD").toLowerCase().toUpperCase()
  .replace(/\p{M}/gu, "").replace(/[ÆŒØÐĐĦŁÞ]/g, letter => LETTERS[letter]);
const spellings = text => [text.replace(PUNCTUATION, ""), text.replaceAll("&", " AND ").replace(PUNCTUATION, " ").trim()];
function matcher(search) {
  const typed = folded(search).split(/\s+/).filter(Boolean), spelled = typed.map(spellings).filter(([joined]) => joined);
  const words = spelled.length ? spelled : typed.map(word => [word]);  // Such as the band "!!!".
  const searchable = text => [text, ...spellings(text)].join("\n");
  return song => words.every(forms => forms.some(form =>
    (song.text ??= searchable(folded(`${song.title} ${byline(song)}`))).includes(form)));
}

function filter() {
  const matches = matcher(state.search), [left, right, bottom, top] = state.area;
  const between = (value, low, high) => value !== null && value >= (low ?? -Infinity) && value <= (high ?? Infinity);
  const ranked = Float64Array.from(state.tag.length ? songs.filter(song => song.tags) : [], tagStrength).sort().reverse();
  const leastStrength = Math.min(tagThreshold, ranked[Math.ceil(leastTagged * ranked.length) - 1]), anyArea = isDefault("area");
  shown = sorted.filter(song =>
    (!state.mood.length || state.mood.includes(song.mood))
    && (!state.tag.length || (song.tags && tagStrength(song) >= leastStrength))
    && (!state.emotion.length || state.emotion.includes(song.emotion))
    && (anyArea || (between(song.valence, left, right) && between(song.arousal, bottom, top)))
    && matches(song));
  if (state.sort === BY_SIMILARITY) shown = once(shown);
}

const chips = { mood: songs.some(song => song.shares) ? [...quadrants, "neutral"] : [], tag: tags,
                emotion: [...new Set([...labels, "neutral"])] };
for (const [group, names] of Object.entries(chips)) {
  const box = $(`${group}-chips`);
  for (const name of names) {
    const having = songs.filter(song => group === "tag" ? song.tags : song[group] === name).length;
    if (!having) continue;
    const chip = element("button", { className: "chip", name: group, value: name },
                         ...group === "tag" ? [name] : [dot(name), name, element("small", {}, count(having))]);
    chip.onclick = () => {
      const chosen = toggled(state[group], name);
      go({ [group]: chosen, ...group === "tag" && sortForTags(chosen) });
    };
    box.append(chip);
  }
  box.parentNode.hidden = !box.children.length;
}
function sortForTags(chosen) {  // Tags rank the list, unless another order was asked for.
  if (state.sort === BY_TAGS && !chosen.length) return { sort: DEFAULTS.sort, reversed: false };
  if (isDefault("sort") && chosen.length) return { sort: BY_TAGS, reversed: false };
}

const edges = [...document.querySelectorAll("#area input")];
const edgeIn = input => input.value === "" ? null : input.valueAsNumber;
$("area").oninput = event => go({ area: edges.map(edgeIn) }, event.target);
$("search").oninput = event => go({ search: event.target.value }, event.target);
$("sort").onchange = () => go({ sort: $("sort").value, reversed: false });
$("reverse").onclick = () => go({ reversed: !state.reversed });
for (const button of document.querySelectorAll("#songs-table th button"))
  button.onclick = () => go({ sort: button.textContent, reversed: state.sort === button.textContent && !state.reversed });
$("clear").onclick = () => { go({ ...NO_FILTERS, ...sortForTags([]) }); $("status").focus(); };

function showControls() {
  const seed = byKey.get(state.like), total = `${count(songs.length)} song${songs.length === 1 ? "" : "s"}`;
  Object.assign($("sort").lastChild, { hidden: !seed, disabled: !seed, text: `Similar to ${seed?.title.slice(0, 20)}` });
  $("sort").value = state.sort;
  if ($("search").value !== state.search) $("search").value = state.search;
  $("reverse").ariaPressed = state.reversed;
  edges.forEach((input, at) => { if (edgeIn(input) !== state.area[at]) input.value = state.area[at] ?? ""; });
  for (const chip of document.querySelectorAll(".chip")) chip.ariaPressed = state[chip.name].includes(chip.value);
  $("clear").hidden = Object.keys(NO_FILTERS).every(isDefault);
  $("status").textContent = shown.length === songs.length ? total : `${count(shown.length)} of ${total}`;
  for (const row of $("list").rows) {
    row.ariaCurrent = row.song === state.chosen ? "true" : null;
    row.querySelector("input").checked = state.ticked.includes(row.song.key);
  }
  if (state.chosen) $("timeline").href = `pages/${encodeURIComponent(state.chosen.key)}.html${address()}`;
  showSaving();
}

// The list, a page at a time

function listRow(song) {
  const tick = element("input", { type: "checkbox", autocomplete: "off", disabled: !song.audio,
                                  ariaLabel: `Put ${song.title} in the playlist`,
                                  onchange: () => go({ ticked: toggled(state.ticked, song.key) }) });
  const title = element("button", { className: "link title", dir: "auto" }, song.title);
  const marks = [!song.audio && "no recording", !song.mood && song.valence === null && "not scored",
                 song.copies?.indexOf(song) > 0 && "copy"].filter(Boolean);
  const number = (text, label) => {
    const cell = element("td", { className: "number" }, ...text ? [text] : []);
    if (label) cell.dataset.label = label;
    return cell;
  };
  return element("tr", { song, onclick: event => event.target.closest("label") || choose(song, title) },
    element("td", {}, element("label", {}, tick)),
    element("td", { className: "name" }, title, ...marks.map(text => element("small", { className: "lack" }, text)),
            element("bdi", { className: "quiet" }, byline(song))),
    element("td", { className: "mood" }, ...song.mood ? [dot(song.mood), song.mood] : []),
    number(signed(song.valence), "valence"), number(signed(song.arousal), "arousal"), number(clock(song.seconds)));
}

function showPage() {
  const first = state.page * PAGE_SIZE, last = Math.min(first + PAGE_SIZE, shown.length);
  $("list").replaceChildren(...shown.slice(first, last).map(listRow));
  $("pager").hidden = shown.length <= PAGE_SIZE;
  $("place").textContent = `${count(first + 1)} to ${count(last)}`;
  $("previous").disabled = !state.page;
  $("next").disabled = last === shown.length;
}
function focusSong(place, part = ".title") {
  if (place < 0 || place >= shown.length) return;
  go({ page: Math.floor(place / PAGE_SIZE) });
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

// Where the recordings are, now that this page may have been moved, with them or without

const parts = path => path.split("/").filter(Boolean);
function relativePath(start, path) {
  const from = parts(start), to = parts(path);
  while (from.length && unescape(from[0]) === unescape(to[0])) { from.shift(); to.shift(); }
  return [...from.length ? from.fill("..") : ["."], ...to].join("/");
}
const addresses = song => [new URL(relativePath(folder, song.audio), location), new URL(`file://${song.audio}`)];
const loads = url => new Promise(resolve => {
  const probe = element("audio", { preload: "metadata", src: url });
  probe.onloadedmetadata = probe.onerror = () => { resolve(!probe.error); probe.removeAttribute("src"); probe.load(); };
});
// Songs that lie equally many folders up moved together. A page can tell only by loading some of them.
const depth = song => song.depth ??= parts(relativePath(folder, song.audio)).lastIndexOf("..");
async function rightAddress(group) {
  const step = Math.ceil(group.length / PROBES);
  for (const urls of group.filter((_, at) => at % step === 0).map(addresses)) {
    if (unescape(urls[0]) === unescape(urls[1])) break;
    for (const at of [0, 1]) if (await loads(urls[at])) return at;
  }
  return location.protocol === "file:" ? 0 : 1;
}
async function locate(list) {
  const right = new Map();
  for (const up of new Set(list.map(depth)))
    right.set(up, await rightAddress(songs.filter(song => song.audio && depth(song) === up)));
  return list.map(song => addresses(song)[right.get(depth(song))]);
}

// The playlist: the ticked songs, or else each recording that is listed

function capped(list) {
  const counts = new Map(), fits = song => song.artists.every(artist => (counts.get(artist) ?? 0) < state.cap);
  return !state.cap ? list : list.filter(song => {
    if (!fits(song)) return false;
    for (const artist of song.artists) counts.set(artist, (counts.get(artist) ?? 0) + 1);
    return true;
  });
}
let playlist = [];
function showSaving() {
  const recorded = shown.filter(song => song.audio), distinct = once(recorded), hasTicks = state.ticked.length > 0;
  playlist = hasTicks ? state.ticked.map(key => byKey.get(key)) : capped(distinct);
  const leftOut = [[shown.length - recorded.length, "with no recording"], [recorded.length - distinct.length, "listed twice"]]
    .filter(([number]) => number).map(([number, why]) => `${count(number)} ${why}`);
  $("save").textContent = `Save ${count(playlist.length)}${hasTicks ? " ticked" : ""} as a playlist`;
  $("save").disabled = !playlist.length;
  $("left-out").textContent = leftOut.length ? `Of these, ${leftOut.join(" and ")}.` : "";
  $("untick").hidden = !hasTicks;
  $("relative").checked = state.relative;
  Object.assign($("cap"), { value: state.cap || "", disabled: hasTicks });
}
function playlistEntry(song, url) {
  const unsafe = /[\p{Cc}\p{Cs}\u2028\u2029]/gu, here = new URL(".", location);
  const isRelative = state.relative && url.protocol === here.protocol && url.host === here.host;
  let path = isRelative ? relativePath(here.pathname, url.pathname) : url.href;
  try {
    const name = decodeURIComponent(path.replace(/^file:\/\/(?:\/(?=[A-Z]:)|(?=\/))/i, ""));
    if ((isRelative || !url.host) && name.search(unsafe) < 0) path = name;
  } catch { /* The name is not UTF-8, and stays a URL. */ }
  if (song.offset !== null)
    path = `#EXTVLCOPT:start-time=${fixed(song.offset, 2)}\n` +
           `#EXTVLCOPT:stop-time=${fixed(song.offset + song.seconds, 2)}\n${path}`;
  return `#EXTINF:${song.seconds ? fixed(song.seconds, 0) : -1},${fullName(song).replace(unsafe, " ")}\n${path}\n`;
}
$("save").onclick = async () => {
  const list = playlist, name = [...state.mood, ...state.tag, ...state.emotion].join(" ") || "playlist";
  const entries = (await locate(list)).map((url, at) => playlistEntry(list[at], url));
  const file = new Blob(["#EXTM3U\n", ...entries], { type: "audio/x-mpegurl" });
  element("a", { href: URL.createObjectURL(file), download: `${name}.m3u8` }).click();
};
$("relative").onchange = () => go({ relative: $("relative").checked });
$("cap").oninput = event => go({ cap: Math.max(0, parseInt(event.target.value) || 0) }, event.target);
$("untick").onclick = () => { go({ ticked: [] }); $("save").focus(); };

// The map

const map = $("map"), layer = document.createElement("canvas"), placed = songs.filter(song => song.placed);
const extent = placed.reduce(([low, high], { valence, arousal }) =>
  [Math.min(low, valence, arousal), Math.max(high, valence, arousal)], [Infinity, -Infinity]);
const isSigned = placed.some(song => song.shares) || (extent[0] >= -1 && extent[1] <= 1);
const reach = Math.max(0.3, Math.ceil(10 * Math.max(-extent[0], extent[1])) / 10);
const [low, high] = isSigned ? [-reach, reach] : [Math.floor(extent[0]), Math.floor(extent[1]) + 1];
let side = 0, hovered = null, drag = null, wasDrag = false;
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
  return distance < FINGER ? distance : Infinity;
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
  const ordered = (a, b) => {  // A straight stroke is as wide as a finger.
    const half = Math.max(Math.abs(a - b), FINGER) / 2;
    return [(a + b) / 2 - half, (a + b) / 2 + half].map(toValue);
  };
  drag.area = [...ordered(drag.x, x), ...ordered(side - drag.y, side - y)];
  drawMarks();
};
map.onpointerup = () => {
  const area = drag?.area;
  [drag, wasDrag] = [null, Boolean(area)];
  if (area) go({ area });
};
map.onclick = event => {  // Any sooner, and a tap would land on the sheet that it opens.
  if (wasDrag) return;
  const song = songAt(event);
  opener = map;
  go(song ? { chosen: song } : { area: NO_FILTERS.area });
};
map.onpointercancel = map.onpointerleave = () => { drag = null; hover(null); };
map.onkeydown = event => {
  if (event.key === "Enter" && hovered) return choose(hovered, map);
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

// Similarity, as `jaxmer similar` computes it

let spaces = null;
function readVectors() {
  const found = {};
  for (const block of document.querySelectorAll("script[data-vectors]")) {
    const text = atob(block.textContent), bytes = new Int8Array(text.length), vectors = found[block.dataset.vectors] ??= [];
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const width = Number(block.dataset.width), size = bytes.length / (8 + width);
    new Float64Array(bytes.buffer, 0, size).forEach((number, at) => {
      if (byNumber.has(number)) vectors[byNumber.get(number).row] = new Int8Array(bytes.buffer, 8 * size + at * width, width);
    });
  }
  return Object.values(found);
}
function cosine(a, b) {
  let ab = 0, aa = 0, bb = 0;
  for (let at = 0; at < a.length; at++) { ab += a[at] * b[at]; aa += a[at] * a[at]; bb += b[at] * b[at]; }
  return ab / (Math.sqrt(aa * bb) || 1);
}
const isSameRecording = (a, b) => a === b || Boolean(a.copies?.includes(b));
function similarities(song) {
  const inputs = (spaces ??= readVectors()).filter(vectors => vectors[song.row]);
  const scores = songs.map(() => null);
  if (!spaces.length && song.placed)  // The catalogue has no vectors.
    for (const other of placed) scores[other.row] = -Math.hypot(other.valence - song.valence, other.arousal - song.arousal);
  for (const vectors of inputs) {
    const cosines = vectors.map(vector => cosine(vector, vectors[song.row]));
    const mean = cosines.reduce((a, b) => a + b) / cosines.reduce(size => size + 1, 0);
    cosines.forEach((value, row) => scores[row] += value - mean);  // A missing input counts as the mean.
  }
  return scores;
}

// The chosen song

const player = document.querySelector("audio");
let loaded = null, untried = [], opener = null;  // The player's song may outlast its sheet.
function load(song) {
  loaded = song?.audio ? song : null;
  player.pause();
  $("playing").hidden = !loaded;
  $("unplayable").hidden = true;
  $("reopen").textContent = loaded ? fullName(loaded) : "";
  untried = loaded ? addresses(loaded) : [];
  if (loaded) player.src = untried.shift();
}
confine(player, () => loaded);
player.onerror = () => {
  if (untried.length) player.src = untried.shift();
  else $("unplayable").hidden = false;
};
$("reopen").onclick = () => choose(loaded, null);
$("stop").onclick = () => { const song = loaded; load(null); returnFocus(song); };

function shareBars(heading, names, shares, most = Infinity) {
  if (!shares) return "";
  const rows = names.map((name, at) => [name, shares[at]]).sort((a, b) => b[1] - a[1]).slice(0, most).flatMap(([name, share]) => [
    element("span", {}, name),
    element("span", { className: "bar", style: `width: ${100 * share}%; background: ${names === tags ? "var(--link)" : colour(name)}` }),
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
  const button = element("button", { className: "link title", dir: "auto", onclick: () => choose(song, opener) }, song.title);
  return element("li", {}, dot(song.mood), element("span", {}, button, element("bdi", { className: "quiet" }, song.artist)));
}

function choose(song, from) {
  opener = from;
  go({ chosen: song });
  $("title").focus({ preventScroll: true });
  from?.closest("tr")?.scrollIntoView({ block: "nearest" });  // Out from under the sheet.
}
function returnFocus(song) {
  const rows = [...$("list").rows], row = [opener?.closest("tr")?.song, song].map(s => rows.find(row => row.song === s)).find(Boolean);
  (opener === map ? map : row?.querySelector(".title") ?? $("status")).focus({ preventScroll: !row });
}
function showSong(song, before) {
  const hadFocus = document.activeElement.matches("body, #song *");
  $("heading").hidden = $("details").hidden = !song;
  $("invitation").hidden = $("closed").hidden = Boolean(song);
  if (song ? song !== loaded : player.paused) load(song);
  if (song) describe(song);
  else if (before && hadFocus) returnFocus(before);
}
function describe(song) {
  $("title").textContent = song.title;
  $("byline").textContent = byline(song);
  $("notes").replaceChildren(...[
    !song.audio && "This song has no recording, so it cannot be played or put in a playlist.",
    song.copies && `The library has this recording ${song.copies.length} times.`,
    ...song.notes.map(warning => `Warning: ${warning}.`),
  ].filter(Boolean).map(note => element("p", { className: "quiet" }, note)));
  $("outline").replaceChildren(...song.outline.map(([mood, steps]) => element("span", {
    title: mood ?? "not scored", style: `flex: ${steps}; background: ${mood ? colour(mood) : "var(--rule)"}` })));
  $("outline").ariaLabel = song.outline.map(([mood]) => mood ?? "not scored").join(", then ");
  $("timeline").hidden = !song.hasPage;
  $("no-timeline").hidden = song.hasPage;
  const none = song.neutral === null ? "" : ` (chance of none ${percent(song.neutral)})`;
  $("scores").replaceChildren(shareBars("Likeliest tags", tags, song.tags, TAGS_SHOWN),
                              shareBars(`Emotions of the words${none}`, labels, song.emotions),
                              shareBars("Quadrants", quadrants, song.shares), ...places(song));
  const scores = similarities(song);
  song.neighbours = once(songs.filter(other => !isSameRecording(other, song) && scores[other.row] !== null))
    .sort((a, b) => scores[b.row] - scores[a.row]).slice(0, NEIGHBOURS);
  $("neighbours").replaceChildren(...song.neighbours.map(neighbour));
  $("alike").hidden = !song.neighbours.length;
  $("song").scrollTop = 0;
}
$("more").onclick = () => {
  go({ ...NO_FILTERS, sort: BY_SIMILARITY, like: state.chosen.key, reversed: false });
  focusSong(0);
  if (getComputedStyle($("song")).position === "fixed") $("status").scrollIntoView();
};
$("close").onclick = () => go({ chosen: null });
document.onkeydown = event => {
  if (event.key === "Escape") go({ chosen: null });
  if (event.key !== "/" || event.target.matches("input:not([type=checkbox])")) return;
  event.preventDefault();
  $("search").select();
  $("search").focus();
};

window.onpopstate = readAddress;
readAddress();
hover(null);
