// What belongs to the whole tab: its address and history, its theme, and its connection.
// The settings that the server has not confirmed. They are put in the address if it is lost.
const unconfirmed = new Map();
// A player's steps are one entry in the history: "started" until that is made, then "remembered".
let playing = null;
// The drag of a slider that is going on, and the one that the latest message belongs to.
let drag = null, sentDrag = null;
let serverListens;
const listening = new Promise((done) => (serverListens = done));

function renderWindow({model, view}) {
  let retry, rememberedDrag, lastChange = -Infinity;
  // Whether the next change amends the latest entry of the history, and makes no new one.
  let amends = true;

  // The address follows at once, so that a reload loses nothing. One drag is one step back.
  function remember() {
    clearTimeout(retry);
    if (!model.query) return;
    // A slow server still answers a drag after the slider was let go.
    const sameGesture = playing === "remembered" || (sentDrag && sentDrag === rememberedDrag);
    const goesOn = amends || sameGesture || performance.now() - lastChange < 400;
    if (model.query !== location.search) {
      try {
        history[goesOn ? "replaceState" : "pushState"](null, "", model.query);
      } catch {}  // a browser refuses, aloud or in silence, if it is asked too often
      if (model.query !== location.search) retry = setTimeout(remember, 1000);
      playing &&= "remembered";
      rememberedDrag = sentDrag;
      lastChange = performance.now();
    }
    amends = false;
  }
  model.on("query", remember);
  addEventListener("pointerdown", (event) => {
    drag = event.composedPath()[0].type === "range" ? Symbol() : null;
    if (!underWay && model.query) [amends, lastChange, sentDrag] = [false, -Infinity, null];
  }, true);
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (drag = null), true);
  addEventListener("popstate", () => {
    clearTimeout(retry);
    [playing, sentDrag, amends] = [null, null, true];
    listening.then(() => model.send_msg({name: "back", value: location.search}));
  });
  document.getElementById("unconnected")?.remove();
  model.on("listening", serverListens);
  if (model.listening) serverListens();
  listening.then(() => model.send_msg({name: "origin", value: new URL(".", location).href.slice(0, -1)}));

  function show() {
    const {dataset} = document.documentElement, repaint = dataset.theme !== model.theme;
    Object.assign(dataset, {theme: model.theme, stale: model.stale, sidebar: model.has_sidebar});
    if (repaint) for (const plot of Bokeh.index.all_views()) plot.request_repaint?.();
  }
  model.on("theme", show);
  model.on("stale", show);
  model.on("has_sidebar", show);
  show();
  remember();

  view.model.document.on_event("connection_lost", async () => {
    const notice = document.getElementById("offline");
    if (!notice.hidden) return;
    notice.hidden = false;
    do await new Promise((done) => setTimeout(done, 1000));
    while (!(await fetch("healthz").catch(() => ({}))).ok);
    const query = new URLSearchParams(model.query || location.search);
    for (const [name, value] of unconfirmed) value === "" ? query.delete(name) : query.set(name, value);
    history.replaceState(null, "", `?${query}`);
    location.reload();
  });
}

// Bokeh sends no event if the websocket does not open, or finds another session than the page's.
addEventListener("load", () => setTimeout(() => document.getElementById("unconnected")?.removeAttribute("hidden"), 8000));
// A page that the browser kept in memory has lost its session on the server.
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("DOMContentLoaded", () => {
  const narrow = matchMedia("(max-width: 760px)");
  (narrow.onchange = () => (document.getElementById("settings").open = !narrow.matches))();
});
