"""What only the browser can do: write the address bar and the clipboard."""

import param
from panel.custom import JSComponent


class Address(JSComponent):
    """Panel's own Location would add a history entry for each step of a slider."""

    query = param.String()

    _esm = """
    export function render({model}) {
      let timer;
      const write = () => {  // browsers refuse many changes in a short time
        clearTimeout(timer);
        timer = setTimeout(() => model.query && history.replaceState(null, "", model.query), 150);
      };
      model.on("query", write);
      write();
    }
    """


class CopyButton(JSComponent):
    label = param.String()
    text = param.String()

    # The clipboard API is missing on plain HTTP, except on localhost.
    _esm = """
    export function render({model}) {
      const button = document.createElement("button");
      const rest = () => button.textContent = `Copy ${model.label}`;
      button.onclick = () => {
        const area = document.body.appendChild(document.createElement("textarea"));
        area.value = model.text;
        area.select();
        if (!document.execCommand("copy")) navigator.clipboard?.writeText(model.text);
        area.remove();
        button.focus();
        button.textContent = "Copied";
        setTimeout(rest, 1200);
      };
      rest();
      return button;
    }
    """
    _stylesheets = [
        """
        :host { align-self: center; }
        button { font: 500 13px Roboto, sans-serif; color: white; background: none; border: 0;
          padding: 8px 6px; min-width: 76px; cursor: pointer; white-space: nowrap; }
        """
    ]
