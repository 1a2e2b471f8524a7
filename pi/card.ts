// Draws a `fabric_exec` call (its code, the card that the host made, and its output) and messages to Main.
import type { AgentToolResult, MessageRenderer, Theme, ThemeColor, ToolRenderResultOptions } from "@earendil-works/pi-coding-agent";
import { Box, type Component, truncateToWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { ExecDetails } from "./wire.ts";

const BRIEF_LINES = 6;
const BRIEF_CHARS = 500;

/** Pi takes no updates for a call that has ended, so the card of one that hands off is redrawn from here. */
const ended = new Map<string, ExecDetails>();
let newest: { toolCallId: string; invalidate: () => void } | undefined;

export function redrawEnded(callId: string, details: ExecDetails): void {
  ended.set(callId, details);
  if (newest?.toolCallId === callId) newest.invalidate();
}

/** Pi crashes on a line that is wider than the terminal. */
export function fitted(lines: string[], wrap: boolean): Component {
  let drawn: { width: number; lines: string[] } | undefined;
  const fit = (line: string, width: number) => (wrap ? wrapTextWithAnsi(line, width) : [line]).map((part) => truncateToWidth(part, width, "…"));
  return {
    render: (width) => (drawn?.width === width ? drawn : (drawn = { width, lines: lines.flatMap((line) => fit(line, width)) })).lines,
    invalidate: () => (drawn = undefined),
  };
}

const printable = (line: string): string => line.replaceAll("\t", "  ").replace(/\p{Cc}/gu, "");

function excerpt(text: string, color: ThemeColor, theme: Theme, expanded: boolean, briefLines = BRIEF_LINES): string[] {
  const lines = text.trim() ? text.trimEnd().split("\n") : [];
  const shown = expanded ? lines : lines.slice(0, briefLines).map((line) => line.slice(0, BRIEF_CHARS));
  const more = shown.length < lines.length ? [theme.fg("muted", `… ${lines.length - shown.length} more lines`)] : [];
  return [...shown.map((line) => theme.fg(color, printable(line))), ...more];
}

export function renderCall(args: unknown, theme: Theme, { expanded }: { expanded: boolean }): Component {
  const { code, display } = (args ?? {}) as { code?: unknown; display?: string | { name?: string } };
  const name = (typeof display === "string" ? display : display?.name) ?? "";
  const title = `${theme.fg("toolTitle", theme.bold("fabric"))} ${theme.fg("accent", printable(String(name)))}`;
  return fitted([title, ...excerpt([code].flat().join("\n"), "dim", theme, expanded)], expanded);
}

export function renderResult(result: AgentToolResult<ExecDetails>, { expanded }: ToolRenderResultOptions, theme: Theme, row: NonNullable<typeof newest>): Component {
  newest = row;
  const card = ((ended.get(row.toolCallId) ?? result.details)?.card ?? []).filter((line) => expanded || !line.detail).map((line) => theme.fg(line.tone, printable(line.text)));
  const output = excerpt(result.content.map((block) => (block.type === "text" ? block.text : "")).join("\n"), "toolOutput", theme, expanded);
  return fitted([card, output].flatMap((part) => (part.length ? ["", ...part] : [])), expanded);
}

/** Pi's own renderer would pass an agent's escape sequences on to the terminal. */
export const renderNotice: MessageRenderer = ({ content }, { expanded }, theme) => {
  const box = new Box(1, 1, (text) => theme.bg("customMessageBg", text));
  box.addChild(fitted(excerpt(String(content), "customMessageText", theme, expanded, 3 * BRIEF_LINES), true));
  return box;
};
