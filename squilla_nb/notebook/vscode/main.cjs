// What VS Code loads. It gives its API only to require(), so this hands that to our modules.

/** @param {{ subscriptions: unknown[] }} context */
exports.activate = async (context) => {
  const { activate } = await import("./extension.js");
  // @ts-ignore: only VS Code has this module
  context.subscriptions.push(await activate(require("vscode")));
};
