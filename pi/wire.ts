// Generated from the Rust types by `cargo xtask generate`. Do not edit.

export type FrameKind = "request" | "reply" | "failure" | "cancel";

export type FromPi =
  | { type: "start" } & Start
  | { type: "reloaded" }
  | { type: "state" } & MainState
  | { type: "tools" } & ToolList
  | { type: "event" } & SessionEvent
  | { type: "hook"; name: string; payload: any; aborted: boolean }
  | { type: "prepare" }
  | { type: "exec"; callId: string; arguments: any }
  | { type: "command"; line: string }
  | { type: "screen"; input: ScreenInput }
  | { type: "complete"; line: string };

export type Start = {
  cwd: string;
  sessionId: string;
  /** The reason of Pi's `session_start`; absent when a host is started in place of one that died. */
  reason?: string;
  hasUi: boolean;
  /** Whether Pi runs in a terminal, where it can show components. */
  hasScreen: boolean;
  /** `isProjectTrusted()`, which is also true when Pi had nothing to ask about. */
  trusted: boolean;
  /** Whether Pi was started with `--approve`. */
  approved: boolean;
  /** Whether Pi was started with a flag that limits its tools. */
  limitsTools: boolean;
};

/** Reasoning effort. A level that a model lacks becomes the next that it has. */
export type Thinking = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

export type MainState = {
  idle: boolean;
  /** Whether a person cut the last run short. */
  interrupted: boolean;
  pendingMessages: boolean;
  model?: string;
  thinking?: Thinking;
};

export type SessionTool = { name: string; description: string; parameters: any; exposure: string; active: boolean };

export type ToolList = {
  tools: SessionTool[];
  /** The namespaces, such as `mcp__docs`, whose tools are still to come. */
  pending: string[];
};

export type SessionEvent = {
  /** One of Pi's event names, or `tool_error`. */
  name: string;
  payload: any;
  /** Where the conversation stood, in the front end's own terms. It may have gone on by the time that this is read. */
  position?: string;
  idle: boolean;
};

export type ScreenInput =
  | { kind: "key"; name: string }
  | { kind: "paste"; text: string }
  | { kind: "resize"; width: number; height: number };

export type ToPi =
  | { type: "listen"; events: string[]; hooks: string[] }
  | { type: "progress"; callId: string; details: ExecDetails }
  | { type: "widget"; lines: CardLine[] }
  | { type: "openDashboard" }
  | { type: "drawDashboard"; lines: string[] }
  | { type: "executeTool"; callId: string; name: string; arguments: any }
  | { type: "awaitTools"; namespaces: string[] }
  | { type: "sendMessage"; message: CustomMessage; deliverAs: DeliverAs; triggerTurn: boolean }
  | { type: "sendUserMessage"; text: string }
  | { type: "findNotices"; customType: string; ids: string[] }
  | { type: "select"; title: string; choices: string[] }
  | { type: "input"; title: string }
  | { type: "notify"; text: string; level: NotifyLevel }
  | { type: "models" }
  | { type: "setModel"; key: string }
  | { type: "setThinking"; level: Thinking }
  | { type: "appendUsage"; usage: Usage }
  | { type: "appendEntry"; customType: string; data: any }
  | {
    type: "branch";
    last?: number;
    /** An event's `position`, past which nothing is given. */
    until?: string;
  }
  | { type: "position" }
  | { type: "modelFamily"; key: string }
  | { type: "compact"; instructions?: string; given?: GivenSummary };

/** What the session keeps beside a result. The model never sees it. */
export type ExecDetails = {
  programId: string;
  card: CardLine[];
  /** The newest calls, out of `callCount`. */
  calls: CallTrace[];
  callCount: number;
};

export type CardLine = {
  text: string;
  tone: Tone;
  /** Whether only an expanded card shows it. */
  detail: boolean;
};

/** A colour of Pi's theme. */
export type Tone = "accent" | "text" | "muted" | "error";

export type CallTrace = {
  /** Its place among the program's calls, from 0. */
  index: number;
  ref: string;
  /** The start of its main argument. */
  subject: string;
  startedAt: number;
  finishedAt?: number;
  error?: string;
};

export type CustomMessage = { customType: string; content: string; display: boolean; details: any };

/** When a message reaches a model: before its next call, after its answer, or with a person's next prompt. */
export type DeliverAs = "steer" | "followUp" | "nextTurn";

export type NotifyLevel = "info" | "warning" | "error";

/** Tokens, and their cost in dollars. `input` leaves out cached tokens. */
export type Usage = { input: number; output: number; cacheRead: number; cacheWrite: number; cost: number };

export type GivenSummary = { summary: string; firstKeptEntryId: string };

export type Completion = {
  /** Replaces all that follows `/fabric`. */
  value: string;
  label: string;
  description: string;
};

export type ExecResult = { text: string; images: Image[]; isError: boolean; details: ExecDetails };

export type Image = {
  /** Base64. */
  data: string;
  mimeType: string;
};

/** What the model is to see in the run that is starting. */
export type Preparation = {
  /** Whether a tool is hidden from the model, by name. */
  hidden: Record<string, boolean>;
  /** The same for every tool that `hidden` does not name. */
  hidesOthers: boolean;
  /** Tools to activate or deactivate. */
  active: Record<string, boolean>;
  /** Fabric's section of the system prompt. */
  section?: string;
  guidance?: string;
};

export type Recorded = {
  /** Those of the ids that a message in the session has in its `details.ids`. */
  ids: string[];
  idle: boolean;
};

export type ToolOutcome = {
  /** Text and image blocks. */
  content?: any[];
  details?: any;
  structuredContent?: any;
  isError?: boolean;
};

/** Where Main's session stands. */
export type Position = {
  /** Absent for a session that is kept in memory. */
  file?: string;
  leafId?: string;
  model?: string;
  thinking: Thinking;
  /** How much of the newest history a compaction keeps, if Pi's settings say. */
  keepRecentTokens?: number;
};

/** What decides whether a model can take another's thinking. */
export type ModelFamily = { provider: string; api: string; id: string; reasoning: boolean };
