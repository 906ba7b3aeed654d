// The connection to the daemon: it greets, notices when it is dead, and comes back.

const PROTOCOL = 1;
const TOKEN = "pillion.token";
const HEARTBEAT = 5000;
const MISSED_BEATS = 3;
const MAX_PAUSE = 15_000;
const NOT_PAIRED = 4401;
const BAD_CODE = 4403;
const OTHER_PROTOCOL = 4426;

/** The request may or may not have been carried out. */
export class Dropped extends Error {}

function deviceName() {
  const kinds = { iPhone: "iPhone", iPad: "iPad", Android: "Android", Macintosh: "Mac", Windows: "Windows" };
  return Object.entries(kinds).find(([mark]) => navigator.userAgent.includes(mark))?.[1] ?? "Browser";
}

/** `state` is connecting, online, offline, unpaired or outdated. It announces each `change`. */
export class Link extends EventTarget {
  state = "connecting";
  reason = "";
  device = null;
  #socket = null;
  #code = null;
  #calls = new Map();
  #lastId = 0;
  #failures = 0;
  #patience = MISSED_BEATS;
  #missed = 0;
  #retry;

  constructor() {
    super();
    setInterval(() => this.#beat(), HEARTBEAT);
    addEventListener("offline", () => this.#lose());
    addEventListener("online", () => this.wake());
    document.addEventListener("visibilitychange", () => document.hidden || this.wake());
  }

  /** With a code, it pairs. */
  connect(code = null) {
    this.#close();
    this.#code = code;
    const token = localStorage.getItem(TOKEN);
    if (!code && !token) return this.#become("unpaired");
    const socket = (this.#socket = new WebSocket(new URL("socket", location.href.replace(/^http/, "ws"))));
    const greeting = code ? { code, name: deviceName() } : { token };
    socket.onopen = () => socket.send(JSON.stringify({ protocol: PROTOCOL, ...greeting }));
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = (event) => this.#closed(event, token);
    if (this.state !== "offline") this.#become("connecting");
  }

  /** After a sleep the socket may only look open, so it gets one beat to prove itself. */
  wake() {
    if (this.state === "offline") return this.connect(this.#code);
    this.#missed = Math.max(this.#missed, this.#patience - 2);
    this.#beat();
  }

  /** Waits for the link, and asks again after a drop. So what it asks must be safe to ask twice. */
  async call(method, params = {}, signal = undefined) {
    for (;;) {
      await this.online(signal);
      try {
        return await this.once(method, params, signal);
      } catch (error) {
        if (!(error instanceof Dropped)) throw error;
      }
    }
  }

  async online(signal) {
    while (this.state !== "online") {
      await new Promise((resolve) => this.addEventListener("change", resolve, { once: true }));
    }
    signal?.throwIfAborted();
  }

  once(method, params = {}, signal = undefined) {
    if (this.state !== "online") return Promise.reject(new Dropped("the link is down."));
    const id = ++this.#lastId;
    const cancel = () => {
      this.#calls.get(id)?.reject(signal.reason);
      if (this.#calls.delete(id)) this.#send({ method: "cancel", params: { id } });
    };
    signal?.addEventListener("abort", cancel);
    return new Promise((resolve, reject) => {
      this.#calls.set(id, { resolve, reject });
      this.#send({ id, method, params });
    }).finally(() => signal?.removeEventListener("abort", cancel));
  }

  #send(message) {
    this.#socket.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
  }

  #receive(message) {
    this.#missed = 0;
    if (this.state !== "online") {
      if (message.token) localStorage.setItem(TOKEN, message.token);
      [this.device, this.#code, this.#failures] = [{ name: message.name, isViewOnly: message.view_only }, null, 0];
      return this.#become("online");
    }
    const call = this.#calls.get(message.id);
    this.#calls.delete(message.id);
    if (message.error) call?.reject(new Error(message.error.message));
    else call?.resolve(message.result);
  }

  #beat() {
    if (!this.#socket) return;
    if (++this.#missed > this.#patience) {
      // One long reply on a slow link looks the same, and must get through in the end.
      if (this.state === "online") this.#patience = Math.min(this.#patience + 1, 4 * MISSED_BEATS);
      this.#lose();
    } else if (this.state === "online") {
      this.once("ping").then(() => (this.#patience = MISSED_BEATS), () => {});
    }
  }

  #closed({ code, reason }, token) {
    if (code === BAD_CODE && token) return this.connect(); // An old link, opened on a device that is paired.
    if (![NOT_PAIRED, BAD_CODE, OTHER_PROTOCOL].includes(code)) return this.#lose();
    if (code === NOT_PAIRED && localStorage.getItem(TOKEN) === token) localStorage.removeItem(TOKEN);
    this.#close();
    this.#become(code === OTHER_PROTOCOL ? "outdated" : "unpaired", reason);
  }

  #lose() {
    if (!this.#socket) return;
    this.#close();
    const pause = Math.min(500 * 2 ** this.#failures++, MAX_PAUSE) * (0.5 + Math.random() / 2);
    this.#retry = setTimeout(() => this.connect(this.#code), pause);
    this.#become("offline");
  }

  #close() {
    clearTimeout(this.#retry);
    if (this.#socket) Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
    [this.#socket, this.#missed] = [null, 0];
    for (const call of this.#calls.values()) call.reject(new Dropped("the link dropped."));
    this.#calls.clear();
  }

  #become(state, reason = "") {
    [this.state, this.reason] = [state, reason];
    this.dispatchEvent(new Event("change"));
  }
}
