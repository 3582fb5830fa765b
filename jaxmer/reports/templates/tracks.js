// Keeps a player inside one track of a longer recording. `track` gives its offset and seconds.
function confine(player, track) {
  for (const event of ["loadedmetadata", "play", "timeupdate"])
    player.addEventListener(event, () => {
      const { offset = null, seconds } = track() ?? {};
      if (offset === null) return;
      const isPast = player.currentTime >= offset + seconds;
      if (isPast && event === "timeupdate") player.pause();
      if (isPast || player.currentTime < offset - 0.05) player.currentTime = offset;
    });
}
