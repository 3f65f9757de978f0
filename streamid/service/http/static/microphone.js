// The browser's microphone.

/** @typedef {Int16Array<ArrayBuffer>} Pcm */
/** @typedef {{ close: () => void }} Microphone */

export const INSECURE =
  "Browsers give the microphone only to HTTPS or localhost. Open this page on the server itself, or give " +
  "streamid a certificate with the setting http.cert_file. Audio files work here as it is.";

/** @type {Record<string, string>} */
const FAULTS = {
  NotAllowedError: "The browser was not allowed to use the microphone. Allow it from the address bar, then try again",
  NotFoundError: "This device has no microphone",
  NotReadableError: "The microphone is busy or broken. Close other programs that use it, then try again",
};

// What a browser does for calls changes the very things that tell voices apart.
const UNTOUCHED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

/**
 * @param {(pcm: Pcm, rate: number) => void} hear
 * @param {() => void} lost called if the device goes away
 * @returns {Promise<Microphone>}
 */
export async function openMicrophone(hear, lost) {
  const context = new AudioContext(); // before any waiting: Safari starts one only straight after a click
  try {
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const stream = await navigator.mediaDevices.getUserMedia({ audio: UNTOUCHED });
    const [track] = stream.getAudioTracks();
    const mono = /** @type {const} */ ({ numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
    const capture = new AudioWorkletNode(context, "capture", mono);
    capture.port.onmessage = (message) => hear(message.data, context.sampleRate);
    track.onended = lost;
    context.createMediaStreamSource(stream).connect(capture);
    const close = () => {
      capture.port.onmessage = null;
      track.stop();
      context.close();
    };
    return { close };
  } catch (error) {
    context.close();
    throw new Error((error instanceof Error && FAULTS[error.name]) || `The microphone did not open: ${error}`);
  }
}

/**
 * @param {Pcm[]} chunks
 * @param {number} rate
 */
export function wavFile(chunks, rate) {
  const size = chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
  const format = [Uint32Array.of(16), Uint16Array.of(1, 1), Uint32Array.of(rate, 2 * rate), Uint16Array.of(2, 16)];
  const header = ["RIFF", Uint32Array.of(36 + size), "WAVEfmt ", ...format, "data", Uint32Array.of(size)];
  return new File([...header, ...chunks], "the audio", { type: "audio/wav" });
}
