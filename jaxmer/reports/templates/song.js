// The player of a song's page, and the line that it is playing.
const $ = id => document.getElementById(id), player = document.querySelector("audio");
const rows = [...document.querySelectorAll("tr[data-start]")], offset = track.offset ?? 0;
confine(player, () => track);

player.onerror = () => {
  if (player.dataset.else) player.src = player.dataset.else;
  else $("unplayable").hidden = false;
  delete player.dataset.else;
};
if (player.error) player.onerror();
$("unplayable").onchange = event => {
  $("unplayable").hidden = true;
  player.src = URL.createObjectURL(event.target.files[0]);
};

// The page follows the line until the user scrolls it out of view, and again once it is in view.
let current = null, following = true, scrolledTo = scrollY;
function view() {
  const isPinned = getComputedStyle($("charts")).position === "sticky";
  return [isPinned ? $("charts").offsetHeight : 0, $("playing").getBoundingClientRect().top];
}
function isInView(row) {
  const [top, bottom] = view(), box = row.getBoundingClientRect();
  return box.top >= top - 1 && Math.min(box.bottom, box.top + (bottom - top) / 2) <= bottom + 1;
}
function follow(wanted) {
  $("follow").hidden = following = wanted;
  if (!following || !current || isInView(current)) return;
  const [top, bottom] = view();
  scrollBy(0, current.getBoundingClientRect().top - top - (bottom - top) / 5);
  scrolledTo = scrollY;
}
function noticeScrolling() {
  if (current && scrollY !== scrolledTo) follow(isInView(current));
  scrolledTo = scrollY;
}
addEventListener("scroll", noticeScrolling);
$("follow").onclick = () => { follow(true); current.querySelector("button").focus({ preventScroll: true }); };

player.ontimeupdate = () => {
  const time = player.currentTime - offset;
  if (!rows.length || (player.paused && time <= 0 && !current)) return;
  for (const cursor of document.querySelectorAll(".cursor"))
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, `${100 * time / length}%`);
  const row = rows.findLast(row => row.dataset.start <= time + 0.01);
  if (!row || row === current) return;
  noticeScrolling();  // Its event may still be on the way.
  current?.removeAttribute("aria-current");
  (current = row).setAttribute("aria-current", "true");
  follow(following || isInView(row));
};
for (const row of rows)
  row.onclick = () => {
    player.currentTime = offset + Number(row.dataset.start);
    player.play().catch(() => {});  // It was paused at once, or the notice says why not.
  };
for (const chart of rows.length ? document.querySelectorAll("svg") : [])
  chart.onclick = event => {
    const box = chart.getBoundingClientRect();
    player.currentTime = offset + (event.clientX - box.left) / box.width * length;
  };
