// Shows whether the run is alive, and loads the report again when it has changed and nobody is using it.
(() => {
  const POLL_MS = 2000;
  const IDLE_MS = 60000; // a reader who has zoomed in keeps the view for this long
  const drawn = Number(document.currentScript.dataset.revision);
  const restMs = Math.max(5000, 10 * performance.now()); // a page that is slow to load does so less often
  const loaded = Date.now();
  let used = 0;

  const badge = document.createElement("button");
  badge.id = "live";
  badge.setAttribute("aria-live", "polite");
  badge.style.cssText =
    "position:fixed;right:8px;bottom:8px;z-index:9;padding:6px 12px;border:0;border-radius:6px;color:#fff;font:14px sans-serif";
  badge.onclick = () => location.reload();
  document.body.append(badge);
  for (const type of ["pointerdown", "keydown", "wheel"]) {
    addEventListener(type, () => (used = Date.now()), { capture: true, passive: true });
  }

  function show(text, isWell) {
    badge.textContent = text;
    badge.style.background = isWell ? "#1a7f37" : "#c62828";
  }

  async function poll() {
    try {
      const url = new URL("health", location.origin + location.pathname);
      const health = await (await fetch(url, { signal: AbortSignal.timeout(5 * POLL_MS) })).json();
      const isStale = health.revision !== drawn;
      if (health.status === "ok") show(isStale ? "Live · show the latest" : "Live", true);
      else show(health.detail, false);
      if (isStale && !document.hidden && Date.now() > Math.max(used + IDLE_MS, loaded + restMs)) location.reload();
    } catch {
      show("The run does not answer. This page is out of date.", false);
    }
    setTimeout(poll, POLL_MS);
  }
  poll();
})();
