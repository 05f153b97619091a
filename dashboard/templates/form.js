// A form shows the server's list of controls, and sends what the user does with them.
let sheet;

function renderForm({model, el, view}) {
  if (!sheet) (sheet = new CSSStyleSheet()).replaceSync(document.getElementById("look").textContent);
  view.shadow_el.adoptedStyleSheets = [sheet];
  el.className = "form";
  const controls = new Map(), queue = new Map();
  let sent = 0, underWay = null;

  // One message is under way at a time, and a newer value replaces one that still waits.
  // Until the server has answered a control's last value, it may not write an older one back.
  function pump() {
    if (underWay || !queue.size) return;
    [underWay] = queue.values();
    queue.delete(underWay.name);
    model.send_msg({name: underWay.name, value: underWay.value, number: ++sent});
  }
  const sender = (name) => (value) => new Promise((done) => {
    if (model.items.find((item) => item.name === name)?.linked) unconfirmed.set(name, value);
    queue.set(name, {name, value, done});
    pump();
  });

  function update() {
    if (underWay && model.answered >= sent) {
      if (!queue.has(underWay.name)) unconfirmed.delete(underWay.name);
      underWay.done();
      underWay = null;
      pump();
    }
    const keys = model.items.map((item) => `${item.kind} ${item.name}`);
    for (const [key, [element]] of controls) {
      if (!keys.includes(key)) { element.remove(); controls.delete(key); }
    }
    model.items.forEach((item, place) => {
      if (!controls.has(keys[place])) controls.set(keys[place], MAKERS[item.kind](sender(item.name)));
      const [element, show] = controls.get(keys[place]), classes = `${item.kind} ${item.look}`;
      if (element.className !== classes) element.className = classes;
      show(item, underWay?.name !== item.name && !queue.has(item.name));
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
    const tell = (entries) => sender("on_screen")(entries.at(-1).isIntersecting);
    new IntersectionObserver(tell).observe(view.parent.el);
  }
  update();
}
