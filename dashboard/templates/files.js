// The controls that take files, and show how far each has got.
function progressLine() {
  const bar = make("progress", {ariaLabel: "Upload"}), text = make("span", {className: "hint"});
  const element = make("div", {className: "sending", hidden: true}, bar, text);
  const megabytes = (bytes) => (bytes / 1e6).toLocaleString("en", {maximumFractionDigits: 1});
  return [element, (file, sent) => {
    element.hidden = !file;
    if (!file) return;
    bar.value = sent / (file.size || 1);
    write(text, `Uploading ${file.name}: ${megabytes(sent)} of ${megabytes(file.size)} MB`);
  }];
}

// A file goes in pieces, since a websocket's message is limited in size. It stops if `goesOn` says so.
async function sendFile(file, limit, send, goesOn = () => true) {
  const piece = 2 ** 21;
  if (file.size > limit) return send({name: file.name, too_large: true});
  for (let start = 0; start < (file.size || 1) && goesOn(start); start += piece) {
    const reader = new FileReader();
    reader.readAsDataURL(file.slice(start, start + piece));
    await new Promise((done) => (reader.onloadend = done));
    const data = reader.result?.split(",")[1] ?? "";
    await send({name: file.name, start, data, last: start + piece >= file.size});
  }
}

// The boxes of a check, each of which may want a file that is dropped beside it.
const dropzones = new Set();
const matches = (pattern, file) => Boolean(pattern) && new RegExp(pattern, "i").test(file.name);

Object.assign(MAKERS, {
  // It streams a file straight to /uploads, and sends its id. A new file ends the upload before it.
  dropzone(send) {
    let current, request;
    const [line, showProgress] = progressLine(), title = make("b"), about = make("span", {className: "hint"});
    const input = make("input", {type: "file", onchange: () => {
      if (input.files.length) take(input.files[0]);
      input.value = "";  // so that the same file can be chosen again
    }});
    const area = make("label", {}, input, title, about), element = make("div", {}, area, line);
    input.ondragenter = () => area.classList.add("over");
    input.ondragleave = input.ondrop = () => area.classList.remove("over");

    function take(file) {
      request?.abort();
      const end = (outcome) => { showProgress(null); send({name: file.name, ...outcome}); };
      if (matches(current.skips, file)) return end({skipped: true});
      if (file.size > current.limit) {
        return end({error: `a file may have ${+(current.limit / 2 ** 30).toPrecision(3)} GiB here`});
      }
      const own = (request = Object.assign(new XMLHttpRequest(), {responseType: "json"}));
      own.upload.onprogress = ({loaded}) => showProgress(file, loaded);
      own.onload = () => end(own.status === 201 ? {id: own.response.id}
        : {error: own.response?.detail ?? `the server or a proxy answered ${own.status} ${own.statusText}`});
      own.onerror = () => end({error: "the connection broke, or it is a folder"});
      own.open("PUT", `uploads/${encodeURIComponent(file.name)}`);
      own.send(file);
      showProgress(file, 0);
    }

    dropzones.add({take, wants: (file) => element.offsetWidth && matches(current.wants, file)});
    return [element, (item) => {
      current = item;
      input.ariaLabel = item.label;
      area.classList.toggle("chosen", Boolean(item.chosen));
      write(title, item.chosen || "Drop a file here, or choose one");
      write(about, item.chosen ? "Drop or choose another" : item.about);
    }];
  },

  // Unless it takes several files, a new choice ends the upload of the one before.
  file(send) {
    let current, latest, sending = Promise.resolve();
    const [line, showProgress] = progressLine(), name = make("span");
    const input = make("input", {type: "file", onchange: () => {
      const files = (latest = [...input.files]);
      input.value = "";  // so that the same file can be chosen again
      sending = sending.then(async () => {
        for (const file of files) {
          await sendFile(file, current.limit, send, (sent) => {
            showProgress(file, sent);
            return current.multiple || files === latest;
          });
        }
        showProgress(null);
      });
    }});
    return [make("div", {}, make("label", {className: "picker"}, input, name), line), (item) => {
      current = item;
      input.multiple = Boolean(item.multiple);
      input.ariaLabel = item.label;
      write(name, item.label);
    }];
  },

  // Takes the files that are dropped anywhere but on a file button, which has its own use for them.
  drop(send) {
    let limit, sending = Promise.resolve();
    const isOurs = (event) => event.dataTransfer.types.includes("Files")
      && !event.composedPath().some((part) => part.type === "file");
    addEventListener("dragover", (event) => isOurs(event) && event.preventDefault());
    addEventListener("drop", (event) => {
      if (!isOurs(event)) return;
      event.preventDefault();
      for (const file of event.dataTransfer.files) {
        const zone = !/\.tscope$/i.test(file.name) && [...dropzones].find((each) => each.wants(file));
        if (zone) zone.take(file);
        else sending = sending.then(() => sendFile(file, limit, send));
      }
    });
    return [make("span", {hidden: true}), (item) => (limit = item.limit)];
  },
});
