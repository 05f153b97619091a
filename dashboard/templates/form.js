// A form shows the server's list of controls, and sends what the user does with them.
let sheet;

// Of all forms, one message is under way at a time, so that Run cannot overtake a typed setting.
// A newer value replaces one that still waits. Until the server has answered a control's last
// value, it may not write an older one back.
const outbox = new Map();
let sent = 0, underWay = null;

async function pump() {
  await listening;
  if (underWay || !outbox.size) return;
  [underWay] = outbox.values();
  outbox.delete(underWay.key);
  sentDrag = underWay.drag;
  underWay.model.send_msg({name: underWay.name, value: underWay.value, number: ++sent});
}

function renderForm({model, el, view}) {
  if (!sheet) (sheet = new CSSStyleSheet()).replaceSync(document.getElementById("look").textContent);
  view.shadow_el.adoptedStyleSheets = [sheet];
  el.className = "form";
  const controls = new Map(), keyOf = (name) => `${view.model.id} ${name}`;
  const isIdle = (name) => underWay?.key !== keyOf(name) && !outbox.has(keyOf(name));

  const sender = (name) => (value) => new Promise((done) => {
    const {linked, kind} = JSON.parse(model.items).find((item) => item.name === name) ?? {};
    if (linked) unconfirmed.set(linked, value);
    playing = kind === "player" ? playing || "started" : null;
    outbox.set(keyOf(name), {key: keyOf(name), model, name, value, linked, drag, done});
    pump();
  });

  function update() {
    if (underWay && model.answered === sent) {
      if (!outbox.has(underWay.key)) unconfirmed.delete(underWay.linked);
      underWay.done();
      underWay = null;
      pump();
    }
    const items = JSON.parse(model.items), keys = items.map((item) => `${item.kind} ${item.name}`);
    for (const [key, [element]] of controls) {
      if (!keys.includes(key)) { element.remove(); controls.delete(key); }
    }
    items.forEach((item, place) => {
      if (!controls.has(keys[place])) controls.set(keys[place], MAKERS[item.kind](sender(item.name)));
      const [element, show] = controls.get(keys[place]), classes = `${item.kind} ${item.look}`;
      if (element.className !== classes) element.className = classes;
      show(item, isIdle(item.name));
      if (el.children[place] !== element) el.insertBefore(element, el.children[place] ?? null);
    });
  }

  // Both properties of one answer are set before either is looked at.
  let due = false;
  const soon = () => { if (!due) { due = true; setTimeout(() => { due = false; update(); }); } };
  model.on("items", soon);
  model.on("answered", soon);
  model.on("msg:custom", ({name, data}) => {
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    make("a", {href: URL.createObjectURL(new Blob([bytes])), download: name}).click();
  });
  if (model.watches_screen) {
    const tell = (entries) => model.send_msg({name: "on_screen", value: entries.at(-1).isIntersecting});
    listening.then(() => new IntersectionObserver(tell).observe(view.parent.el));
  }
  update();
}
