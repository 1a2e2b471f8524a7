// Shows the host's frames over Pi's screen and its widget above the editor, and hands it the keys.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Component, decodePrintableKey, type Focusable, matchesKey, parseKey, truncateToWidth, type TUI } from "@earendil-works/pi-tui";
import { fitted } from "./card.ts";
import type { Session } from "./session.ts";
import type { CardLine, ScreenInput } from "./wire.ts";

const [PASTE_START, PASTE_END] = ["\x1b[200~", "\x1b[201~"];

function decode(data: string): ScreenInput | undefined {
  if (data.startsWith(PASTE_START)) return { kind: "paste", text: data.slice(PASTE_START.length).replace(PASTE_END, "") };
  const text = decodePrintableKey(data) ?? (/\p{Cc}/u.test(data) ? undefined : data);
  if (text !== undefined) return [...text].length === 1 ? { kind: "key", name: text } : { kind: "paste", text };
  // `parseKey` takes a line feed for Enter, and does not know tmux's Home and End.
  const name = (["ctrl+j", "home", "end"] as const).find((key) => matchesKey(data, key)) ?? parseKey(data);
  return name === undefined ? undefined : { kind: "key", name };
}

export class Dashboard implements Component, Focusable {
  focused = false;
  private readonly tui: TUI;
  private readonly send: (input: ScreenInput) => void;
  private frame: string[] = [];
  private size = "";

  constructor(tui: TUI, send: (input: ScreenInput) => void) {
    this.tui = tui;
    this.send = send;
  }

  draw(lines: string[]): void {
    this.frame = lines;
    this.tui.requestRender();
  }

  render(width: number): string[] {
    const height = this.tui.terminal.rows;
    if (this.size !== (this.size = `${width}x${height}`)) {
      this.frame = this.frame.map((line) => truncateToWidth(line, width, ""));
      this.send({ kind: "resize", width, height });
    }
    // Another extension's dialog has the keys, and would be hidden under this.
    return this.focused ? this.frame : [];
  }

  handleInput(data: string): void {
    const input = decode(data);
    if (input) this.send(input);
  }

  invalidate(): void {}
}

export async function openDashboard(session: Session, closed: AbortSignal): Promise<void> {
  const overlayOptions = { width: "100%", maxHeight: "100%", anchor: "top-left" } as const;
  await session.ctx.ui.custom<void>((tui, _theme, _keys, done) => {
    if (closed.aborted) done();
    closed.addEventListener("abort", () => done());
    return (session.dashboard = new Dashboard(tui, (input) => session.tell({ type: "screen", input })));
  }, { overlay: true, overlayOptions });
  session.dashboard = undefined;
}

export function setWidget(ctx: ExtensionContext, lines: CardLine[]): void {
  if (!lines.length) return ctx.ui.setWidget("fabric", undefined);
  ctx.ui.setWidget("fabric", (_tui, theme) => fitted(lines.map(({ text, tone }) => theme.fg(tone, ` ${text}`)), false));
}
