// The controls of Results.
Object.assign(MAKERS, {
  // `value` is the JSON of the rows, each of which is its file, its spoken name and then its cells.
  // Tab stops once in the headings and once in the rows, and the arrow keys do the rest.
  results(send) {
    const head = make("tr"), body = make("tbody"), rows = new Map();
    const table = make("table", {}, make("thead", {}, head), body), element = make("div", {}, table);
    const plain = (text, more) => make("button", {className: "plain", tabIndex: -1, ...more}, text);
    const keepOneStop = (part, wanted) => {
      for (const other of part.querySelectorAll("button[tabindex='0']")) other.tabIndex = -1;
      if (wanted) wanted.tabIndex = 0;
    };
    let columns, shown, order;

    function newRow(file, spoken, cells, names) {
      const beside = plain("Compare", {ariaLabel: `Compare with ${spoken}`, onclick: (event) => {
        event.stopPropagation();
        send({beside: file});
      }});
      const cell = (text, at) => make("td", {title: text.length > 16 ? text : "",
        className: GRADED.includes(names[at]) && TONES.has(text) ? `grade ${TONES.get(text)}` : ""}, text);
      const [name, ...others] = cells;
      return make("tr", {onclick: () => send({result: file})},
        make("th", {scope: "row"}, plain(name, {ariaLabel: `Show ${spoken}`, title: file})),
        make("td", {}, beside), ...others.map((text, at) => cell(text, at + 1)));
    }

    // A row that stays is not made anew, so the focus stays while training adds others.
    function writeRows(item) {
      const focused = element.getRootNode().activeElement, before = new Map(rows);
      rows.clear();
      for (const [file, spoken, ...cells] of item.value) {
        const content = JSON.stringify([spoken, cells, item.columns]), known = before.get(file);
        rows.set(file, known?.content === content ? known
          : {content, row: newRow(file, spoken, cells, item.columns)});
      }
      const place = [...before].find(([, {row}]) => row.contains(focused));
      const column = place && [...place[1].row.querySelectorAll("button")].indexOf(focused);
      body.replaceChildren(...[...rows.values()].map(({row}) => row));
      if (place) rows.get(place[0])?.row.querySelectorAll("button")[column].focus({preventScroll: true});
    }

    withArrows(head, "ArrowLeft", "ArrowRight");
    head.addEventListener("focusin", (event) => keepOneStop(head, event.target));
    body.addEventListener("focusin", (event) => keepOneStop(body, event.target));
    body.onkeydown = (event) => {
      const buttons = [...body.querySelectorAll("button")], at = buttons.indexOf(event.target);
      const side = at % 2, last = buttons.length - 2 + side;
      const to = {ArrowUp: at - 2, ArrowDown: at + 2, ArrowLeft: at - side, ArrowRight: at + 1 - side,
        PageUp: Math.max(at - 20, side), PageDown: Math.min(at + 20, last), Home: side, End: last}[event.key];
      if (to === undefined || event.altKey) return;
      event.preventDefault();
      buttons[to]?.focus();
    };
    return [element, (item) => {
      table.ariaLabel = item.label;
      const names = JSON.stringify(item.columns), content = names + JSON.stringify(item.value);
      if (names !== columns) {
        const [first, ...others] = item.columns.map((name, at) => make("th", {scope: "col"}, plain(
          item.titles[at], {value: name, ariaLabel: `Sort by ${item.titles[at]}`, onclick: () => send({sort: name})})));
        head.replaceChildren(first, make("th", {scope: "col", ariaLabel: "Side by side"}), ...others);
        keepOneStop(head, head.querySelector("button"));
      }
      if (content !== shown) writeRows(item);
      if (order !== item.sort + item.order) element.scrollTop = 0;
      [columns, shown, order] = [names, content, item.sort + item.order];
      for (const button of head.querySelectorAll("button")) {
        button.parentElement.ariaSort = button.value === item.sort ? item.order : null;
      }
      for (const [file, {row}] of rows) {
        const [show, beside] = row.querySelectorAll("button");
        if (show.ariaCurrent !== `${file === item.result}`) show.ariaCurrent = file === item.result;
        if (beside.ariaPressed !== `${file === item.beside}`) beside.ariaPressed = file === item.beside;
      }
      if (!body.querySelector("button[tabindex='0']")) {
        keepOneStop(body, body.querySelector("[aria-current=true]") ?? body.querySelector("button"));
      }
    }];
  },

  // Folded boxes to tick, among which the arrow keys move. It sends all that are ticked.
  choices(send) {
    const legend = make("summary"), list = withArrows(make("div", {role: "group"}), "ArrowUp", "ArrowDown", "input");
    const element = make("details", {}, legend, list);
    const boxes = () => [...list.querySelectorAll("input")];
    const onchange = () => send(boxes().filter((box) => box.checked).map((box) => box.value));
    list.addEventListener("focusin", ({target}) => boxes().forEach((box) => (box.tabIndex = box === target ? 0 : -1)));
    let shown;
    return [element, (item, idle) => {
      write(legend, (list.ariaLabel = item.label));
      const options = JSON.stringify(item.options);
      if (options !== shown) list.replaceChildren(...item.options.map(([title, value], at) =>
        make("label", {}, make("input", {type: "checkbox", value, onchange, tabIndex: at ? -1 : 0}), ` ${title}`)));
      if (idle || options !== shown) for (const box of boxes()) box.checked = item.value.includes(box.value);
      shown = options;
    }];
  },
});

const GRADED = ["forecast", "stability", "statistics", "physics", "gradients"];
const TONES = new Map([["good", "is-info"], ["fair", "is-warning"], ["poor", "is-error"]]);
