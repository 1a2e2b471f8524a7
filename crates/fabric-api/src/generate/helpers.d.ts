/** The text given as `strings`, or with `fabric run -s NAME=TEXT`. Reading a name that was not given throws. */
declare const π: Readonly<Record<string, string>>;
/** Adds a line to the output, ahead of the returned value. */
declare function print(...values: unknown[]): void;
declare const agent: Fabric.WorkflowApi["agent"];
declare const parallel: Fabric.WorkflowApi["parallel"];
declare const pipeline: Fabric.WorkflowApi["pipeline"];
declare const phase: Fabric.WorkflowApi["phase"];
declare const log: Fabric.WorkflowApi["log"];
declare const budget: Fabric.WorkflowApi["budget"];
/** MCP servers. `mcp.<server>.<tool>(args)` calls a tool; write `_` for what an identifier cannot hold. */
declare const mcp: Fabric.McpApi & Record<string, Record<string, Fabric.Tool<Fabric.McpResult>>>;

declare namespace Fabric {
  interface WorkflowApi {
    /** Runs functions at once, or `concurrency` at a time, and gives their results in order. */
    parallel<const T extends readonly (() => unknown)[]>(
      thunks: T,
      concurrency?: Concurrency,
    ): Promise<{ -readonly [K in keyof T]: Awaited<ReturnType<T[K]>> }>;
    parallel<I, R>(items: readonly I[], work: (item: I, index: number) => R, concurrency?: Concurrency): Promise<Awaited<R>[]>;
    /** Takes each item through the stages without waiting for the other items, and gives the last values in order. */
    pipeline<I, A>(items: readonly I[], a: Stage<I, I, A>): Promise<Awaited<A>[]>;
    pipeline<I, A, B>(items: readonly I[], a: Stage<I, I, A>, b: Stage<I, Awaited<A>, B>): Promise<Awaited<B>[]>;
    pipeline<I, A, B, C>(items: readonly I[], a: Stage<I, I, A>, b: Stage<I, Awaited<A>, B>, c: Stage<I, Awaited<B>, C>): Promise<Awaited<C>[]>;
    pipeline<I>(items: readonly I[], ...stages: Stage<I, any, unknown>[]): Promise<any[]>;
    /** Adds a progress note. */
    log(...values: unknown[]): void;
    /** Input and output tokens of this program's helper runs. Without a `tokenBudget`, `total` is Infinity. */
    readonly budget: { readonly total: number; spent(): number; remaining(): number };
  }

  interface CouncilApi {
    run(args: CouncilRunArgs & { synthesize: false }): Promise<AgentResult[]>;
    run(args: CouncilRunArgs & { synthesize?: true }): Promise<AgentResult>;
  }

  interface ExtensionsApi {
    [tool: string]: Tool<{ content: any[]; text: string; details?: any; isError: boolean; source: any }>;
  }

  type Tool<Result> = (args?: Record<string, unknown>) => Promise<Result>;
  type Concurrency = number | { concurrency?: number };
  type Stage<Item, Value, Result> = (value: Value, item: Item, index: number) => Result;
  /** `Args`, in which each key of `Aliases` may be spelt in the other ways that it lists. */
  type Aliased<Args, Aliases extends { [K in keyof Args]?: string }> = object & Partial<Args> &
    Omit<Args, keyof Aliases> & { [K in keyof Aliases & keyof Args as Aliases[K] & string]?: Args[K] };
}
