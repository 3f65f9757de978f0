// Sends the browser's microphone to the daemon as a stream, and goes on doing so after a restart.

import { openSocket } from "./api.js";
import { byId, fill, icon, say } from "./dom.js";
import { INSECURE, openMicrophone } from "./microphone.js";
import { explain } from "./words.js";

const RETRY_MILLISECONDS = 2000;
const MAX_UNSENT_BYTES = 1 << 20; // ten seconds: past that, a slow network loses audio rather than fall behind

const control = byId("use-microphone");
const problem = byId("microphone-problem");

export const broadcast = { stream: "" };
/** @type {import("./microphone.js").Microphone | null} */
let microphone = null;
/** @type {WebSocket | null} */
let socket = null;
let connectedAt = 0;
let opening = false;

/** @param {MessageEvent<string>} message */
function receive(message) {
  const event = JSON.parse(message.data);
  broadcast.stream = event.stream;
  if (event.state === "speaker" || event.state === "unknown") say(byId("spoken"), `${event.label} is speaking`);
}

/**
 * @param {import("./microphone.js").Pcm} pcm
 * @param {number} rate
 */
function send(pcm, rate) {
  if (socket?.readyState === WebSocket.OPEN) {
    if (socket.bufferedAmount < MAX_UNSENT_BYTES) socket.send(pcm);
  } else if (socket?.readyState !== WebSocket.CONNECTING && Date.now() - connectedAt > RETRY_MILLISECONDS) {
    connectedAt = Date.now();
    socket = openSocket("audio", { rate: String(rate), name: "browser" });
    socket.onmessage = receive;
  }
}

function stop() {
  microphone?.close();
  socket?.close();
  [microphone, socket, connectedAt] = [null, null, 0];
  draw();
}

function lose() {
  stop();
  say(problem, "The microphone has gone away.");
}

async function start() {
  if (opening) return;
  opening = true;
  say(problem, "");
  try {
    microphone = await openMicrophone(send, lose);
  } catch (error) {
    say(problem, explain(error));
  }
  opening = false;
  draw();
}

function draw() {
  control.className = microphone ? "primary danger" : "";
  fill(control, icon(microphone ? "stop" : "microphone"), microphone ? "Stop this microphone" : "Use this microphone");
}

control.onclick = () => (microphone ? stop() : start());
control.hidden = !isSecureContext;
say(problem, isSecureContext ? "" : INSECURE);
draw();
