// The browser's own controls. Each maker gets `send`, and returns its element and how to update it.
const make = (tag, properties = {}, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const write = (element, text) => element.textContent !== text && (element.textContent = text);

function labelled(input, update, ...after) {
  const name = make("span");
  const element = make("label", {}, make("span", {}, name, ...after), input);
  return [element, (item, idle) => {
    write(name, item.label);
    input.setAttribute("aria-label", item.label);
    update(item, idle);
  }];
}

// The arrow keys move the focus among the buttons of a tab bar or a table.
function withArrows(element, back, forth, among = "button") {
  element.onkeydown = (event) => {
    const buttons = [...element.querySelectorAll(among)], at = buttons.indexOf(event.target);
    const to = {[back]: at - 1, [forth]: at + 1, Home: 0, End: buttons.length - 1}[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    buttons[to]?.focus();
  };
  return element;
}

function drawing(points) {
  return `<svg viewBox="0 -1.2 1 2.4" preserveAspectRatio="none" width="100%" height="100%">
    <path d="M0 0H1" stroke="#8886" vector-effect="non-scaling-stroke"/><polyline points="${points}"/></svg>`;
}

const MAKERS = {
  html() {
    const element = make("div");
    let shown;
    return [element, (item) => {
      if (shown === undefined && item.takes_focus) {
        element.tabIndex = -1;
        setTimeout(() => element.focus({preventScroll: true}));
      }
      if (item.value !== shown) element.innerHTML = shown = item.value;
    }];
  },

  select(send) {
    const input = make("select", {onchange: () => send(input.value)});
    let shown;
    return labelled(input, (item, idle) => {
      const value = idle ? item.value : input.value, options = JSON.stringify(item.options);
      if (options !== shown) input.replaceChildren(...item.options.map((pair) => new Option(...pair)));
      shown = options;
      if (input.value !== value) input.value = value;
    });
  },

  text(send) {
    let editing = false;
    const commit = () => { editing = false; send(input.value); };
    const input = make("input", {
      type: "text",
      oninput: () => (editing = true),
      onblur: () => editing && commit(),
      // A handler that returns false would cancel the key.
      onkeydown: (event) => { if (event.key === "Enter") commit(); },
    });
    const error = make("span", {className: "refusal", role: "alert"});
    const [element, update] = labelled(input, (item, idle) => {
      input.placeholder = item.placeholder ?? "";
      if (idle && !editing && input.value !== item.value) input.value = item.value;
      input.ariaInvalid = Boolean(item.error);
      write(error, item.error ?? "");
      if (!item.error) error.remove();
      else if (!error.isConnected) element.append(error);
    });
    return [element, update];
  },

  slider(send) {
    let steps = [];
    const output = make("output", {ariaHidden: "true"}), stretch = make("div", {className: "stretch"});
    const say = (value) => { write(output, `${value}`); input.setAttribute("aria-valuetext", value); };
    const input = make("input", {
      type: "range",
      oninput: () => { say(steps[input.value]); send(steps[input.value]); },
    });
    const [element, update] = labelled(input, (item, idle) => {
      if (!idle) return;
      steps = item.steps;
      const gaps = steps.map((step) => Math.abs(step - item.value));
      input.max = steps.length - 1;
      input.value = gaps.indexOf(Math.min(...gaps));
      say(item.value);
      const [from, to] = (item.marked ?? [0, 0]).map((end) => 100 * steps.indexOf(end) / input.max);
      stretch.style.cssText = item.marked ? `--from: ${from}%; --to: ${to}%` : "display: none";
    }, output);
    element.append(stretch);
    return [element, update];
  },

  switch(send) {
    const input = make("input", {type: "checkbox", onchange: () => send(input.checked)});
    const name = new Text();
    return [make("label", {}, input, name), (item, idle) => {
      write(name, ` ${item.label}`);
      if (idle) input.checked = item.value;
    }];
  },

  button(send) {
    let current;
    const element = make("button", {onclick: (event) => {
      if (current.copies) copy(current.copies, element);
      else if (current.href) make("a", {href: current.href, download: ""}).click();
      else if (event.detail < 2) send(current.value);  // a double click is one click
    }});
    return [element, (item) => {
      current = item;
      if (!item.about) write(element, item.label);
      else if (!element.firstChild) element.append(make("b", {}, item.label), make("span", {}, item.about));
      element.disabled = Boolean(item.disabled);
      element.setAttribute("aria-label", item.spoken ?? item.label);
    }];
  },

  // A button that opens a list of `items`. Each sends its value, or copies a text.
  menu(send) {
    const list = withArrows(make("div", {popover: "auto"}), "ArrowUp", "ArrowDown", "button:enabled");
    const opener = make("button", {ariaHasPopup: "true", popoverTargetElement: list});
    let items;
    const choose = (place) => {
      list.hidePopover();
      opener.focus();
      if (items[place].copies) copy(items[place].copies, opener);
      else send(items[place].value);
    };
    list.ontoggle = (event) => event.newState === "open" && list.querySelector("button:enabled")?.focus();
    return [make("div", {}, opener, list), (item) => {
      items = item.items;
      if (!list.firstChild) {
        opener.ariaLabel = opener.textContent = item.label;
        list.append(...items.map(({label, about}, place) => make(
          "button", {ariaLabel: label, onclick: () => choose(place)}, make("b", {}, label), make("span", {}, about))));
      }
      items.forEach(({disabled}, place) => (list.children[place].disabled = disabled));
    }];
  },

  // A button that steps through the values of `steps` until it is pressed again or hidden.
  player(send) {
    let current, timer;
    const stop = () => { clearInterval(timer); timer = 0; write(element, "Play"); };
    const next = () => current.steps[(current.steps.indexOf(current.value) + 1) % current.steps.length];
    const element = make("button", {textContent: "Play", onclick: () => {
      if (timer) return stop();
      timer = setInterval(() => (element.offsetWidth ? send(next()) : stop()), current.milliseconds ?? 700);
      write(element, "Pause");
    }});
    return [element, (item) => (current = item)];
  },

  tabs(send) {
    const element = withArrows(make("div", {role: "tablist"}), "ArrowLeft", "ArrowRight");
    return [element, (item, idle) => {
      element.ariaLabel = item.label;
      // A tab that stays is not touched, so that it keeps the focus.
      const values = item.options.map(([, value]) => value);
      for (const tab of [...element.children]) if (!values.includes(tab.value)) tab.remove();
      item.options.forEach(([textContent, value], place) => {
        if (element.children[place]?.value === value) return;
        const tab = make("button", {role: "tab", textContent, value, onclick: () => send(value)});
        element.insertBefore(tab, element.children[place] ?? null);
      });
      if (idle) for (const tab of element.children) tab.ariaSelected = tab.value === item.value;
    }];
  },

  // Each of `rows` is its value and then its cells. Tab stops at one row, and a click sends its value.
  table(send) {
    const head = make("tr"), body = make("tbody"), table = make("table", {}, make("thead", {}, head), body);
    let shown;
    const row = ([value, name, ...cells]) => make(
      "tr", {onclick: () => send(value)},
      make("th", {scope: "row"}, make("button", {className: "plain", value}, name)),
      ...cells.map((cell) => make("td", {}, cell)));
    return [withArrows(make("div", {}, table), "ArrowUp", "ArrowDown"), (item) => {
      const content = JSON.stringify([item.columns, item.rows]);
      if (content !== shown) {
        head.replaceChildren(...item.columns.map((name) => make("th", {scope: "col"}, name)));
        body.replaceChildren(...item.rows.map(row));
        table.parentElement.scrollTop = 0;
      }
      [shown, table.ariaLabel] = [content, item.label];
      const chosen = item.rows.findIndex(([value]) => value === item.value);
      body.querySelectorAll("button").forEach((button, place) => {
        button.ariaCurrent = place === chosen;
        button.tabIndex = place === Math.max(chosen, 0) ? 0 : -1;
      });
    }];
  },

  // A stroke that leaves the pad is clipped to its edges.
  pad(send) {
    let stroke = null;
    const surface = make("div", {role: "img", innerHTML: drawing("")});
    const clipped = (value) => Math.min(Math.max(value, 0), 1);
    const extend = (event) => {
      const box = surface.getBoundingClientRect(), x = (event.clientX - box.x) / box.width;
      if (x !== clipped(x) && stroke.at(-1)?.[0] === clipped(x)) return;
      stroke.push([clipped(x), 1.2 - 2.4 * clipped((event.clientY - box.y) / box.height)]);
      surface.querySelector("polyline").setAttribute("points", stroke.map(([x, y]) => [x, -y]).join(" "));
    };
    surface.onpointerdown = (event) => { surface.setPointerCapture(event.pointerId); stroke = []; extend(event); };
    surface.onpointermove = (event) => stroke && extend(event);
    surface.onpointerup = surface.onpointercancel = () => { stroke?.length > 1 && send(stroke); stroke = null; };
    return labelled(surface, (item, idle) => {
      if (idle && !stroke && !item.value) surface.querySelector("polyline").setAttribute("points", "");
    });
  },

  // `value` holds rows of numbers between -1 and 1. A single row is a curve.
  thumbnail() {
    const element = make("div", {role: "img"});
    return [element, ({label, value: rows}) => {
      if (element.firstChild) return;
      element.ariaLabel = label;
      if (rows.length === 1) {
        element.innerHTML = drawing(rows[0].map((u, j) => [j / (rows[0].length - 1), -u]).join(" "));
        return;
      }
      const canvas = make("canvas", {width: rows.length, height: rows[0].length});
      const pen = canvas.getContext("2d");
      canvas.style.cssText = "width: 100%; height: 100%";
      rows.forEach((row, x) => row.forEach((u, y) => {
        pen.fillStyle = `rgb(${u > 0 ? "178 24 43" : "33 102 172"} / ${Math.abs(u)})`;
        pen.fillRect(x, row.length - 1 - y, 1, 1);
      }));
      element.append(canvas);
    }];
  },
};

// The clipboard API is missing on plain HTTP, except on localhost.
function copy(text, button) {
  const area = document.body.appendChild(make("textarea", {value: text})), label = button.ariaLabel;
  area.select();
  if (!document.execCommand("copy")) navigator.clipboard?.writeText(text);
  area.remove();
  button.focus();
  write(button, "Copied");
  setTimeout(() => write(button, label), 1200);
}
