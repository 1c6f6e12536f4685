// Our plug-in for JupyterLab and Notebook 7.

import { decorate } from "./decorations.js";
import { promptAsProse } from "./editor.js";
import { link } from "./link.js";
import { refresh } from "./refresh.js";
import { cellRunner, noteStart } from "./running.js";
import { REVEAL } from "./sight.js";
import { Views } from "./views.js";

/** @import { Json, Panel, Signal } from "./types.js" */

/** @type {WeakSet<Panel["context"]>} */
const served = new WeakSet(); // two views of one notebook share its context

/**
 * @param {{ shell: { activateById(id: string): void }, commands: Json }} app
 * @param {{ widgetAdded: Signal<Panel>, forEach(visit: (panel: Panel) => void): void,
 *   find(test: (panel: Panel) => boolean): Panel | undefined, currentWidget: Panel | null }} notebooks
 * @param {Json | null} palette
 * @param {Json | null} menus
 */
function activate(app, notebooks, palette, menus) {
  const command = "squilla:refresh";
  app.commands.addCommand(command, {
    label: "Refresh Out-of-Date Cells…",
    isEnabled: () => Boolean(notebooks.currentWidget),
    execute: () => notebooks.currentWidget && refresh(notebooks.currentWidget),
  });
  palette?.addItem({ command, category: "Notebook Operations" });
  menus?.runMenu.addGroup([{ command }], 100);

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
    const openView = () => notebooks.find((view) => view.context === context && !view.isDisposed);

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
    context.disposed.connect(() => document.removeEventListener(REVEAL, reveal));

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

/**
 * Returns our plug-ins.
 * @param {(name: string) => Promise<Json>} load Gives one of the packages that JupyterLab shares.
 */
export async function plugins(load) {
  const [notebook, apputils, mainmenu, editors, view] = await Promise.all([
    "@jupyterlab/notebook",
    "@jupyterlab/apputils",
    "@jupyterlab/mainmenu",
    "@jupyterlab/codemirror",
    "@codemirror/view",
  ].map(load));
  cellRunner.run = ({ content, sessionContext }, cell) =>
    notebook.NotebookActions.runCells(content, [cell], sessionContext);
  notebook.NotebookActions.executionScheduled.connect((
    /** @type {unknown} */ _,
    /** @type {Json} */ { cell },
  ) => noteStart(cell.model.sharedModel));
  const prose = editors.EditorExtensionRegistry
    .createImmutableExtension.bind(null, promptAsProse(view));
  return [{
    id: "squilla-nb:link",
    autoStart: true,
    requires: [notebook.INotebookTracker],
    optional: [apputils.ICommandPalette, mainmenu.IMainMenu],
    activate,
  }, {
    id: "squilla-nb:editor",
    autoStart: true,
    requires: [editors.IEditorExtensionRegistry],
    activate: (/** @type {unknown} */ _, /** @type {Json} */ registry) =>
      registry.addExtension({
        name: "squilla-nb:prose",
        factory: () => prose(),
      }),
  }];
}
