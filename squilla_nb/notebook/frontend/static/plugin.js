// Our plug-in for JupyterLab and Notebook 7.

import { cellRunner } from "./actions.js";
import { decorate } from "./decorations.js";
import { link } from "./link.js";
import { REVEAL } from "./sight.js";
import { Views } from "./views.js";

/** @import { Json, Panel, Signal } from "./types.js" */

/** @type {WeakSet<Panel["context"]>} */
const served = new WeakSet(); // two views of one notebook share its context

/**
 * @param {{ shell: { activateById(id: string): void } }} app
 * @param {{ widgetAdded: Signal<Panel>, forEach(visit: (panel: Panel) => void): void,
 *   find(test: (panel: Panel) => boolean): Panel | undefined }} notebooks
 */
function activate(app, notebooks) {
  for (const name of ["live.css", "style.css"]) {
    const { href } = new URL(name, import.meta.url);
    const sheet = document.createElement("link");
    document.head.append(Object.assign(sheet, { rel: "stylesheet", href }));
  }

  /** @param {Panel} panel */
  function serve(panel) {
    const { context, sessionContext, model } = panel;
    decorate(panel);
    if (served.has(context)) return;
    served.add(context);
    /** @type {Views | undefined} */
    let views;
    const openView = () =>
      notebooks.find((view) => view.context === context && !view.isDisposed);

    function linkKernel() {
      const kernel = sessionContext.session?.kernel ?? undefined;
      if (kernel === views?.kernel) return;
      views?.end();
      if (kernel) link(openView, kernel);
      views = kernel && new Views(openView, kernel);
    }

    /** @param {Event} event */
    function reveal(event) {
      const { detail } = /** @type {CustomEvent<string>} */ (event);
      if (views?.reveal(detail)) app.shell.activateById(openView()?.id ?? "");
    }

    document.addEventListener(REVEAL, reveal);
    context.disposed.connect(() =>
      document.removeEventListener(REVEAL, reveal)
    );

    const toJSON = model.toJSON.bind(model);
    model.toJSON = () => {
      const notebook = toJSON();
      for (const cell of views ? notebook.cells : []) {
        cell.outputs &&= views?.outputsToSave(cell.id, cell.outputs);
      }
      return notebook;
    };

    sessionContext.kernelChanged.connect(linkKernel);
    linkKernel();
  }

  notebooks.forEach(serve);
  notebooks.widgetAdded.connect((_, panel) => serve(panel));
}

/** @param {Json} notebookPackage */
export function plugin({ INotebookTracker, NotebookActions }) {
  cellRunner.run = ({ content, sessionContext }, cell) =>
    NotebookActions.runCells(content, [cell], sessionContext);
  return {
    id: "squilla-nb:link",
    autoStart: true,
    requires: [INotebookTracker],
    activate,
  };
}
