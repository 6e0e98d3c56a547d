// promptfoo contacts its vendor even with telemetry disabled. When preloaded, this blocks every host but 127.0.0.1.
const { Socket } = require("node:net");

const originalConnect = Socket.prototype.connect;
Socket.prototype.connect = function (...args) {
  const [options, hostArgument] = args.flat();
  const host = options?.host ?? (typeof hostArgument === "string" ? hostArgument : "127.0.0.1");
  if (host === "127.0.0.1") return originalConnect.apply(this, args);
  process.nextTick(() => this.destroy(new Error(`${host} is not the mock server`)));
  return this;
};
