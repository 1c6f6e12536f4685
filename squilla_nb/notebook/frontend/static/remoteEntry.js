// The container that JupyterLab loads. It follows webpack's container interface by hand, so no bundler is needed.
{
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const page = /** @type {{ _JUPYTERLAB?: Record<string, object> }} */ (globalThis);

  /** @type {Record<string, Record<string, { get(): Promise<() => any> }>>} */
  let packages = {};

  /** @param {string} name */
  const sharedPackage = async (name) => {
    const [version] = Object.values(packages[name]);
    return (await version.get())();
  };

  page._JUPYTERLAB ??= {};
  page._JUPYTERLAB["squilla-nb"] = {
    /** @param {typeof packages} scope */
    init(scope) {
      packages = scope;
    },
    async get() {
      const { plugins } = await import(new URL("plugin.js", script.src).href);
      const exported = {
        __esModule: true,
        default: await plugins(sharedPackage),
      };
      return () => exported;
    },
  };
}
