// The parts of the HTTP interface that the page uses. /openapi.json describes them in full.

interface Verdict {
  state: "speaker" | "unknown" | "undecided" | "silence";
  speaker: string | null;
  label: string | null;
  confidence: number;
}

interface StreamEvent extends Partial<Verdict> {
  event: "start" | "decision" | "end";
  stream: string;
  time: number;
  leaders?: Record<string, string | null>;
  heard?: { label: string }[];
  tags?: Record<string, string>;
  claim?: { speaker: string; state: "undecided" | "accepted" | "rejected" };
}

interface Span {
  start: number;
  end: number;
  label: string;
  speaker: string | null;
}

interface StreamView {
  latest: StreamEvent;
  turns: Span[];
  watched: { speaker: string; group: string }[];
}

interface Overview {
  streams: StreamView[];
  open: number;
  matching: number;
  voices: number;
  voices_revision: number;
  keeping_audio: boolean;
  recent_revision: number;
  problem: string | null;
}

interface Person {
  name: string;
  recordings: number;
  speech_seconds: number;
  band: "wide" | "telephone";
  groups: string[];
}

interface Recording {
  id: string;
  seconds: number;
}

interface Enrolment {
  name: string;
  speech_seconds: number;
  warnings: string[];
}

interface KeptTurn {
  id: string;
  turn: Verdict & { stream: string; at: string };
  seconds: number;
  said_to_be: string | null;
  learnt: boolean;
}

interface Recent {
  keeping: boolean;
  turns: KeptTurn[];
  max_turns: number;
  kept_seconds: number;
}

interface Lesson {
  speaker: string;
  speech_seconds: number;
  wanted_seconds: number;
  enrolment: Enrolment | null;
}

interface ModelStatus {
  model: string;
  switching: boolean;
  problem: string | null;
  large_megabytes: number;
}

// An audio worklet's globals, which TypeScript's DOM library lacks.
declare class AudioWorkletProcessor {
  readonly port: MessagePort;
}
declare function registerProcessor(name: string, processor: typeof AudioWorkletProcessor): void;
