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

Object.assign(MAKERS, {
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
      for (const file of event.dataTransfer.files) sending = sending.then(() => sendFile(file, limit, send));
    });
    return [make("span", {hidden: true}), (item) => (limit = item.limit)];
  },
});
