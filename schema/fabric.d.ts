// Generated from the Rust types by `cargo xtask generate`. Do not edit.

/** Read, search and change files, and run commands. */
declare const pi: Fabric.PiApi;
/** Start, watch and steer agents and actors. */
declare const agents: Fabric.AgentsApi;
/** Durable topics and versioned keys, shared by the project's sessions. */
declare const mesh: Fabric.MeshApi;
/** Fan out agents and show progress. */
declare const workflow: Fabric.WorkflowApi;
/** Put one task to several roles. */
declare const council: Fabric.CouncilApi;
/** Start an agent that can start agents. */
declare const rlm: Fabric.RlmApi;
/** Search past conversations. */
declare const memory: Fabric.MemoryApi;
/** Have Main's history shortened. */
declare const compact: Fabric.CompactApi;
/** Discover actions and call them by ref. */
declare const tools: Fabric.ToolsApi;
/** The tools of other Pi extensions. */
declare const extensions: Fabric.ExtensionsApi;

declare namespace Fabric {
  interface PiApi {
    /** Reads a text file, or an image. */
    read(args: PiReadArgs): Promise<string>;
    read(path: string, options?: Omit<PiReadArgs, "path">): Promise<string>;
    /** Searches file contents and gives `path:line: text` for each match. Files that git ignores are skipped. */
    grep(args: PiGrepArgs): Promise<string>;
    grep(pattern: string, options?: Omit<PiGrepArgs, "pattern">): Promise<string>;
    grep(pattern: string, path?: string, limit?: number, options?: Omit<PiGrepArgs, "pattern" | "path" | "limit">): Promise<string>;
    /** Lists the paths that match a glob, one on each line. Files that git ignores are skipped. */
    find(args: PiFindArgs): Promise<string>;
    find(pattern: string, options?: Omit<PiFindArgs, "pattern">): Promise<string>;
    find(pattern: string, path?: string, limit?: number): Promise<string>;
    /** Lists a directory, one name on each line. Directories end in a slash. */
    ls(args?: PiLsArgs): Promise<string>;
    ls(path?: string, options?: Omit<PiLsArgs, "path">): Promise<string>;
    /** Runs a shell command in the working directory. A nonzero exit is an error unless `settle` is set. */
    bash(args: PiBashArgs): Promise<Envelope>;
    bash(command: string, options?: Omit<PiBashArgs, "command">): Promise<Envelope>;
    /** Creates or replaces a file, and creates its directories. */
    write(args: PiWriteArgs): Promise<Envelope>;
    write(path: string, options: Omit<PiWriteArgs, "path">): Promise<Envelope>;
    write(path: string, content: string): Promise<Envelope>;
    /** Replaces exact text in a file. Give `oldText` and `newText`, or `edits`. The old text must occur once. */
    edit(args: PiEditArgs): Promise<Envelope>;
    edit(path: string, options?: Omit<PiEditArgs, "path">): Promise<Envelope>;
    edit(path: string, oldText?: string, newText?: string, options?: Omit<PiEditArgs, "path" | "oldText" | "newText">): Promise<Envelope>;
  }

  type PiReadArgs = Aliased<{
    path: string;
    /** The first line to read, counted from 1. */
    offset?: number;
    /** The most lines to read. */
    limit?: number;
  }, {
    path: "file" | "file_path" | "filePath" | "filepath" | "pathname" | "absolutePath" | "absolute_path" | "fileAbsolutePath" | "target_file" | "targetFile";
    offset: "start";
    limit: "max";
  }>;

  type PiGrepArgs = Aliased<{
    /** A regular expression, unless `literal` is set. */
    pattern: string;
    /** The file or directory to search; the working directory by default. */
    path?: string;
    /** Searches only files that match, such as `*.ts`. */
    glob?: string;
    ignoreCase?: boolean;
    literal?: boolean;
    /** Lines to show around each match. */
    context?: number;
    /** The most matches; 100 by default. */
    limit?: number;
  }, {
    pattern: "query" | "regex" | "search" | "expression" | "q" | "text";
    glob: "globPattern";
    ignoreCase: "ic" | "caseInsensitive";
    context: "ctx";
    limit: "max";
  }>;

  type PiFindArgs = Aliased<{
    /** A glob, such as `*.ts` or `src/**\/*.json`. */
    pattern: string;
    /** The directory to search; the working directory by default. */
    path?: string;
    /** The most paths; 1000 by default. */
    limit?: number;
  }, {
    pattern: "query" | "regex" | "search" | "expression" | "name" | "filename" | "glob" | "globPattern" | "include";
    limit: "max";
  }>;

  type PiLsArgs = Aliased<{
    path?: string;
    /** The most names; 500 by default. */
    limit?: number;
  }, {
    path: "file" | "file_path" | "filePath" | "filepath" | "pathname" | "absolutePath" | "absolute_path" | "fileAbsolutePath" | "target_file" | "targetFile" | "dir" | "folder" | "directory" | "directoryPath";
    limit: "max";
  }>;

  type PiBashArgs = Aliased<{
    command: string;
    /** Seconds after which the command is ended. */
    timeout?: number;
    /** Gives `{ ok: false, exitCode }` for a nonzero exit instead of throwing. */
    settle?: boolean;
  }, { command: "cmd" | "shell" | "cmdline" | "script" | "commandLine"; timeout: "timeoutMs" }>;

  type PiWriteArgs = Aliased<{ path: string; content: string }, {
    path: "file" | "file_path" | "filePath" | "filepath" | "pathname" | "absolutePath" | "absolute_path" | "fileAbsolutePath" | "target_file" | "targetFile";
    content: "contents" | "body" | "text" | "data" | "fileContent";
  }>;

  type PiEditArgs = Aliased<{
    path: string;
    oldText?: string;
    newText?: string;
    /** Several replacements, each matched against the file as it was. All land, or none. */
    edits?: Replacement[];
    /** Replaces every occurrence. */
    all?: boolean;
  }, {
    path: "file" | "file_path" | "filePath" | "filepath" | "pathname" | "absolutePath" | "absolute_path" | "fileAbsolutePath" | "target_file" | "targetFile";
    oldText: "old" | "from" | "old_string" | "oldString" | "old_str" | "oldStr" | "old_value" | "old_text" | "oldContent" | "old_content";
    newText: "new" | "to" | "replacement" | "new_string" | "newString" | "new_str" | "newStr" | "new_value" | "new_text" | "newContent" | "new_content";
  }>;

  interface AgentsApi {
    /** Runs an agent to its end. A run that started resolves however it ends, so check `status`. */
    run(args: AgentRequest): Promise<AgentResult>;
    /** Starts an agent in the background. Unless somebody waits for it, Main is told when it ends. */
    spawn(args: AgentRequest): Promise<RunHandle>;
    /** Waits for an agent to end. */
    wait(args: { id: string }): Promise<AgentResult>;
    wait(id: string): Promise<AgentResult>;
    /** Reads a page of a log: the newest, the one that ends at `before`, or the one that follows `after`. */
    log(args: AgentsLogArgs): Promise<LogView>;
    /** Merges a worktree run's branch into the checkout that it came from. A conflict leaves the checkout as it was. */
    merge(args: { id: string }): Promise<Merged>;
    /** Takes an ended run out of `agents.list` and removes its worktree. Work that would be lost is first saved under `refs/fabric/saved/`. */
    cleanup(args: { id: string; deleteBranch?: boolean }): Promise<Cleaned>;
    /** Lists a runner's models, without a model request. */
    models(args?: AgentsModelsArgs): Promise<Model[]>;
    /** Moves Main to another model, from its next request on and for the rest of the session. */
    switchModel(args: AgentsSwitchModelArgs): Promise<Switched>;
    /** Sets whether waiting steers reach an agent together or one for each turn. */
    setSteeringMode(args: { id: string; mode: QueueMode }): Promise<Receipt>;
    /** Sets whether waiting follow-ups reach an agent together or one for each answer. */
    setFollowUpMode(args: { id: string; mode: QueueMode }): Promise<Receipt>;
    /** Makes an actor: a named agent that keeps its context and works through a mailbox, one message at a time. */
    create(args: AgentsCreateArgs): Promise<ActorOrTemplate>;
    /** Sends an actor a message, and waits for its reply. */
    ask(args: AgentsAskArgs): Promise<ActorMessage>;
    /** Puts a message in an actor's mailbox. */
    tell(args: AgentsTellArgs): Promise<Receipt>;
    /** Lists the project's actors, or the user's templates. */
    actors(args?: { scope?: Registry }): Promise<ActorOrTemplate[]>;
    /** Describes an actor. */
    actorStatus(args: { id: string }): Promise<ActorInfo>;
    actorStatus(id: string): Promise<ActorInfo>;
    /** Gives the newest of what an actor was sent and what it answered, oldest first. */
    messages(args: AgentsMessagesArgs): Promise<ActorMessage[]>;
    messages(id: string, options?: Omit<AgentsMessagesArgs, "id">): Promise<ActorMessage[]>;
    /** Empties an actor's history of messages. Its context and its waiting mail stay. */
    clearMessages(args: { id: string }): Promise<ActorInfo>;
    /** Stops an actor and deletes it with its history, or deletes a template. */
    remove(args: AgentsRemoveArgs): Promise<ActorRemoved>;
    remove(id: string, options?: Omit<AgentsRemoveArgs, "id">): Promise<ActorRemoved>;
    /** Sets an actor's model for this session's messages, or the project's default. Without `model` it clears that layer. */
    setModel(args: { id: string; model?: string; scope?: BindingScope }): Promise<ActorInfo>;
    /** Sets or clears an actor's reasoning effort, in the same layers as `agents.setModel`. */
    setThinking(args: { id: string; thinking?: Thinking; scope?: BindingScope }): Promise<ActorInfo>;
    /** Replaces an actor's tools, from its next activation on. */
    setTools(args: { id: string; tools: string[]; scope?: Registry }): Promise<ActorOrTemplate>;
    /** Replaces the session events that activate an actor. */
    setEvents(args: { id: string; events: HostEvent[]; scope?: Registry }): Promise<ActorOrTemplate>;
    /** Replaces an actor's instructions, from its next activation on. It keeps its context. */
    setInstructions(args: { id: string; instructions: string; scope?: Registry }): Promise<ActorOrTemplate>;
    /** Changes how an actor's replies reach Main. */
    setDeliveryPolicy(args: { id: string; delivery: Delivery; triggerTurn?: boolean; scope?: Registry }): Promise<ActorOrTemplate>;
    /** Makes an actor from a template, which `name` or `id` picks. */
    import(args?: AgentsImportArgs): Promise<ActorInfo>;
    /** Saves an actor's definition, and none of its history, as a template. */
    export(args: AgentsExportArgs): Promise<ActorTemplate>;
    /** Once this `fabric_exec` call has ended, has a Pi child go on from a fork of the conversation, while Main waits. The child's report then takes the place of the call's result. Under Pi only. */
    handoff(args: AgentsHandoffArgs): Promise<Deferred>;
    /** Describes the caller. */
    self(): Promise<Participant>;
    /** Describes the session at the root of the caller's lineage. */
    main(): Promise<RootView>;
    /** Lists the project's other live sessions. Children are never peers. */
    peers(): Promise<RootView[]>;
    /** Lists live roots, agents and actors, without their prompts, results or errors. */
    members(args?: AgentsMembersArgs): Promise<Participant[]>;
    /** Lists agents: this session's in full, and others' as summaries. */
    list(args?: AgentsListArgs): Promise<Described[]>;
    /** Describes any participant: this session's in full, and another's as a summary. */
    status(args: AgentsStatusArgs): Promise<Described>;
    status(id: string): Promise<Described>;
    /** Redirects a participant before its next model call. */
    steer(args: AgentsSteerArgs): Promise<Receipt>;
    /** Gives a participant a message once it has finished answering. */
    followUp(args: AgentsFollowUpArgs): Promise<Receipt>;
    /** Stops an agent or an actor, and every process that it started. */
    stop(args: { id: string }): Promise<Stopped>;
    stop(id: string): Promise<Stopped>;
    /** Has one participant told of another's events from now on, also across restarts. */
    subscribe(args: AgentsSubscribeArgs): Promise<Subscription>;
    /** Lists the project's subscriptions. */
    subscriptions(args?: { from?: string; to?: string }): Promise<Subscription[]>;
    /** Ends a subscription. */
    unsubscribe(args: { id: string }): Promise<Unsubscribed>;
  }

  type AgentsLogArgs = {
    id: string;
    /** For an actor: its whole conversation (the default), one run, or both. */
    type?: LogPart;
    /** 200 by default, 5000 at most. */
    lines?: number;
    /** The cursor from a newer page. */
    before?: number;
    /** The `offset` of the last line already read. */
    after?: number;
    /** For an actor: which run; the last by default. */
    runId?: string;
  };

  type AgentsModelsArgs = {
    runner?: Runner;
    /** Asks the runner again, though its last list is under a minute old. */
    refresh?: boolean;
  };

  type AgentsSwitchModelArgs = {
    /** A name from `models.aliases`, a `provider/id`, an id, or a part of one model's name. */
    model: string;
    /** Looks only among this provider's models. */
    provider?: string;
  };

  type AgentsCreateArgs = {
    /** At most 60 letters, digits, spaces and `_.-`. It serves as the actor's `id` too. */
    name: string;
    /** Its role, which goes in the system prompt. */
    instructions: string;
    /** `pi`, `claude` or `native`. It cannot be changed. */
    runner?: Runner;
    transport?: Transport;
    /** The project's default for this actor; the creator's model when unset. */
    model?: string;
    thinking?: Thinking;
    /** The events of its owner's session that activate it. */
    events?: HostEvent[];
    /** The mesh topics that activate it. */
    topics?: string[];
    delivery?: Delivery;
    /** Whether a delivery starts an idle Main. `steer` and `followUp` need it said; the others cannot. */
    triggerTurn?: boolean;
    responseMode?: ResponseMode;
    /** `false` keeps every host event. Otherwise a new one replaces a waiting one of the same name. */
    coalesce?: boolean;
    /** The tools that it may use; `agents.defaultTools` by default. */
    tools?: string[];
    /** For one activation. Only raises the `agents.timeoutMs` setting. */
    timeoutMs?: number;
    /** `false` starts it without `fabric_exec` and without the user's extensions. */
    extensions?: boolean;
    /** The actions that it needs. Its mail waits while one is missing, and its programs can call no others. */
    requires?: Required[];
    /** Asked before an activation and before its delivery. `false` or `{ valid: false, reason }` drops the work. */
    validWhile?: Predicate;
    /** `durable` lets it outlive this session. */
    residency?: Residency;
    scope?: Registry;
  };

  type AgentsAskArgs = {
    /** An actor's name, its id, or a unique start of that. */
    id: string;
    message: string;
    data?: any;
    /** For this message alone. */
    model?: string;
    thinking?: Thinking;
  };

  type AgentsTellArgs = {
    /** An actor's name, its id, or a unique start of that. */
    id: string;
    message: string;
    data?: any;
    /** For this message alone. */
    model?: string;
    thinking?: Thinking;
  };

  type AgentsMessagesArgs = {
    id: string;
    /** 50 by default; 100 are kept. */
    limit?: number;
  };

  type AgentsRemoveArgs = { id: string; scope?: Registry };

  type AgentsImportArgs = {
    name?: string;
    id?: string;
    /** The new actor's name; the template's by default. */
    as?: string;
  };

  type AgentsExportArgs = {
    id: string;
    /** Replaces a template of the same name. */
    overwrite?: boolean;
  };

  type AgentsHandoffArgs = {
    /** The executor: a key from `tools.models`, or a name from `models.aliases`. */
    model: string;
    /** What it is told besides the conversation. */
    task?: string;
    /** Sees the calls that have succeeded so far. Unless it is true, the handoff is refused. */
    when?: (facts: { calls: readonly { ref: string }[]; count(refs?: string | readonly string[]): number }) => boolean;
    name?: string;
    transport?: Transport;
    thinking?: Thinking;
    /** The tools that it may use; `agents.defaultTools` by default. */
    tools?: string[];
    /** Only raises the `agents.timeoutMs` setting. */
    timeoutMs?: number;
    /** `false` starts it without the user's extensions or customizations. */
    extensions?: boolean;
    /** Gives it `fabric_exec`, so that it can start agents of its own. */
    recursive?: boolean;
    /** A JSON Schema for the answer, which then arrives as the report's `implementation`. */
    schema?: Record<string, any>;
    /** Gives it a summary and the newest messages in place of the whole conversation. */
    compact?: CompactFork;
  };

  type AgentsMembersArgs = {
    /** `project` by default. */
    scope?: Scope;
    kinds?: ParticipantKind[];
    /** Also lists those whose host has died. */
    includeStale?: boolean;
    limit?: number;
  };

  type AgentsListArgs = {
    /** `local` by default. */
    scope?: Scope;
  };

  type AgentsStatusArgs = {
    /** A participant's id, a unique start of it, or `"main"`. */
    id: string;
  };

  type AgentsSteerArgs = {
    /** A participant's id, a unique start of it, or `"main"`. */
    id: string;
    message: string;
    data?: any;
  };

  type AgentsFollowUpArgs = {
    /** A participant's id, a unique start of it, or `"main"`. */
    id: string;
    message: string;
    data?: any;
  };

  type AgentsSubscribeArgs = {
    /** The source: a live participant, or `"main"`. */
    from: string;
    events: Lifecycle[];
    /** The target: Main by default. */
    to?: string;
    /** `steer` or `followUp`. */
    delivery: DeliverAs;
    /** Whether an event starts an idle Main. */
    triggerTurn: boolean;
    /** Ends the subscription at its first event. */
    once?: boolean;
  };

  interface MeshApi {
    /** Gives the identity that signs the caller's events and writes. */
    self(): Promise<Identity>;
    /** The same as `agents.members`. */
    members(args?: MeshMembersArgs): Promise<Participant[]>;
    /** Appends an event to a topic. */
    publish(args: MeshPublishArgs): Promise<MeshEvent>;
    /** Reads events, oldest first: the first ones past `after`, or without it the newest. */
    read(args?: MeshReadArgs): Promise<MeshEvent[]>;
    /** Waits for the first matching event past `after`, or for the next one. Gives null once `timeoutMs` has passed. */
    wait(args?: MeshWaitArgs): Promise<MeshEvent | null>;
    /** Reads a key, or gives null. */
    get(args: { key: string }): Promise<MeshEntry | null>;
    /** Writes a key. With `ifVersion` it throws unless the key has that version; an unwritten key has 0. */
    put(args: Aliased<{ key: string; value: any; ifVersion?: number }, { ifVersion: "version" | "if_version" }>): Promise<MeshEntry>;
    /** Deletes a key. Its version is kept, so a later write never reuses one. */
    delete(args: Aliased<{ key: string; ifVersion?: number }, { ifVersion: "version" | "if_version" }>): Promise<Deleted>;
    /** Lists entries in key order. */
    list(args?: MeshListArgs): Promise<MeshEntry[]>;
  }

  type MeshMembersArgs = {
    /** `project` by default. */
    scope?: Scope;
    kinds?: ParticipantKind[];
    /** Also lists those whose host has died. */
    includeStale?: boolean;
    limit?: number;
  };

  type MeshPublishArgs = Aliased<{
    topic: string;
    /** `message` by default. */
    kind?: string;
    /** Addresses it to a participant, by id or name. */
    to?: string;
    text?: string;
    data?: any;
  }, { text: "message" | "body" }>;

  type MeshReadArgs = Aliased<{
    /** A sequence number. */
    after?: number;
    topic?: string;
    to?: string;
    /** 100 by default, and at most `mesh.maxReadEvents`. */
    limit?: number;
  }, { limit: "max" }>;

  type MeshWaitArgs = {
    /** A sequence number. */
    after?: number;
    topic?: string;
    to?: string;
    /** `agents.timeoutMs` by default. */
    timeoutMs?: number;
  };

  type MeshListArgs = Aliased<{
    prefix?: string;
    /** The last key of the page before. */
    after?: string;
    /** 100 by default, and at most `mesh.maxReadEvents`. */
    limit?: number;
  }, { limit: "max" }>;

  interface WorkflowApi {
    /** Runs an agent and gives its `value`, else its text. Throws unless it completed. */
    agent<T = any>(args: WorkflowAgentArgs): Promise<T>;
    agent<T = any>(task: string, options?: Omit<WorkflowAgentArgs, "task">): Promise<T>;
    /** Names the program in progress displays. */
    configure(args?: WorkflowConfigureArgs): Promise<Configure>;
    configure(name?: string, options?: Omit<WorkflowConfigureArgs, "name">): Promise<Configure>;
    /** Begins a group of work. Agents that start from now on belong to it. */
    phase(args: WorkflowPhaseArgs): Promise<PhaseMark>;
    phase(name: string, options?: Omit<WorkflowPhaseArgs, "name">): Promise<PhaseMark>;
    /** Shows a piece of work that is not an agent. A later call with the same `id` updates it. */
    item(args: Item): Promise<Item>;
    /** Adds a milestone to the feed. */
    event(args: WorkflowEventArgs): Promise<void>;
    event(message: string, options?: Omit<WorkflowEventArgs, "message">): Promise<void>;
    /** Waits for a person's answer, also across restarts. Throws once `timeoutMs` has passed. */
    ask(args: WorkflowAskArgs): Promise<string>;
    ask(question: string, options?: Omit<WorkflowAskArgs, "question">): Promise<string>;
  }

  type WorkflowAgentArgs = AgentRequest & {
    /** Names it in progress and errors. */
    label?: string;
  };

  type WorkflowConfigureArgs = { name?: string; description?: string };

  type WorkflowPhaseArgs = {
    name: string;
    id?: string;
    description?: string;
    /** How many agents or items it will have. */
    total?: number;
  };

  type WorkflowEventArgs = { message: string; level?: Level; data?: any };

  type WorkflowAskArgs = {
    question: string;
    /** The answers that may be given; any text by default. */
    choices?: string[];
    timeoutMs?: number;
  };

  interface CouncilApi {
    /** Puts a task to one agent for each role, and has one more combine their reports. */
    run(args: CouncilRunArgs): Promise<CouncilResult>;
  }

  type CouncilRunArgs = AgentRequest & {
    roles: string[];
    /** `false` gives the members' results, in the order of the roles. */
    synthesize?: boolean;
  };

  interface RlmApi {
    /** Runs an agent that has Fabric itself: `agents.run` with `recursive: true`. */
    query(args: AgentRequest): Promise<AgentResult>;
  }

  interface MemoryApi {
    /** Finds the messages that best match some words, in Pi's sessions and agents' logs. Compacted history counts too. */
    recall(args: MemoryRecallArgs): Promise<Recalled>;
    recall(query: string, options?: Omit<MemoryRecallArgs, "query">): Promise<Recalled>;
  }

  type MemoryRecallArgs = {
    query: string;
    /** `project` by default. `session` is Main's own conversation and its agents' logs. */
    scope?: RecallScope;
    /** 10 by default, 100 at most. */
    limit?: number;
  };

  interface CompactApi {
    /** Has Main's history compacted when it next settles, in place of any request that is waiting. Under Pi only. */
    request(args?: CompactRequestArgs): Promise<CompactionRequested>;
    /** Gives the request that is waiting, and what came of the last compaction that Fabric started. */
    status(): Promise<Compactions>;
    /** Withdraws the request that is waiting, if there is one. */
    cancel(): Promise<CompactionCancelled>;
  }

  type CompactRequestArgs = {
    /** For `compact.status` to show. */
    reason?: string;
    /** For whoever writes or reads the summary; at most 8192 characters. */
    instructions?: string;
    /** At most 16 facts for the summary to carry, of at most 2048 characters each. */
    preserve?: string[];
  };

  interface ToolsApi {
    /** Lists the namespaces of actions. */
    providers(): Promise<ProviderInfo[]>;
    /** Lists actions with their argument schemas. */
    list(args?: ToolsListArgs): Promise<ActionInfo[]>;
    /** Finds actions by words in their refs and descriptions, best first. */
    search(args: ToolsSearchArgs): Promise<ActionInfo[]>;
    search(query: string, options?: Omit<ToolsSearchArgs, "query">): Promise<ActionInfo[]>;
    /** Outlines every provider and its actions, without schemas. */
    catalog(args?: { provider?: string; limit?: number }): Promise<Outline>;
    /** Describes one action. */
    describe(args: ToolsDescribeArgs): Promise<ActionInfo>;
    describe(ref: string): Promise<ActionInfo>;
    /** Gives the TypeScript declarations of one provider, or of everything. */
    types(args?: ToolsTypesArgs): Promise<string>;
    types(provider?: string): Promise<string>;
    /** Calls an action by its ref, under that action's own approval. */
    call<T = any>(args: ToolsCallArgs): Promise<T>;
    /** Lists the models that this session can use. */
    models(): Promise<Model[]>;
    /** Shows what the program is doing now. */
    progress(args: { message: string }): Promise<void>;
    progress(message: string): Promise<void>;
  }

  type ToolsListArgs = {
    provider?: string;
    namespace?: string;
    /** Words to look for in refs and descriptions. */
    query?: string;
    limit?: number;
  };

  type ToolsSearchArgs = {
    query: string;
    /** 30 by default. */
    limit?: number;
  };

  type ToolsDescribeArgs = {
    /** `provider.action`, or `mcp.server.tool`. */
    ref: string;
  };

  type ToolsTypesArgs = {
    /** Such as `agents` or `mesh`. */
    provider?: string;
  };

  type ToolsCallArgs = {
    /** `provider.action`, or `mcp.server.tool`. */
    ref: string;
    args?: Record<string, any>;
  };

  interface McpApi {
    /** Lists the known MCP servers, without connecting to them. */
    servers(): Promise<ServerInfo[]>;
    /** Calls a server's tool by exact names. Throws if the tool reports an error. */
    call(args: { server: string; tool: string; args?: Record<string, any> }): Promise<McpResult>;
    /** Adds a server until the next reload. Give `command` or `baseUrl`. */
    register(args: McpRegisterArgs): Promise<Registered>;
    /** Closes every connection, forgets registered servers and reads the server files again. */
    reload(): Promise<Reloaded>;
  }

  type McpRegisterArgs = {
    name: string;
    description?: string;
    command?: string;
    args?: string[];
    cwd?: string;
    env?: Record<string, string>;
    baseUrl?: string;
    headers?: Record<string, string>;
    overwrite?: boolean;
  };

  type Access = "read" | "write";

  /** An action as discovery shows it. */
  type ActionInfo = {
    ref: string;
    provider: string;
    name: string;
    description: string;
    inputSchema: any;
    risk: Risk;
    /** The server of an MCP tool. */
    namespace?: string;
  };

  type ActionOutline = { ref: string; name: string; description: string; risk: Risk };

  /** Lines of a log, oldest first. */
  type ActivationLog = {
    runId: string;
    /** How it ended, once it has. */
    status?: AgentResult;
    events: LogLine[];
    hasMore: boolean;
    /** The cursor of the next older page. */
    before?: number;
  };

  type ActorAction = "silent" | "message" | "stop";

  /** An actor as it stands. `model` and `thinking` are what the caller's own messages would run on. */
  type ActorInfo = {
    id: string;
    name: string;
    rootId: string;
    status: ActorStatus;
    runner: Runner;
    residency: Residency;
    events: HostEvent[];
    topics: string[];
    delivery: Delivery;
    responseMode: ResponseMode;
    triggerTurn: boolean;
    coalesce: boolean;
    model?: string;
    thinking?: Thinking;
    binding: BindingLayer;
    projectDefaults: BindingLayer;
    tools?: string[];
    timeoutMs?: number;
    extensions?: boolean;
    requirements: Requirement[];
    /** Changes with the declarations of the actions that it requires. */
    capabilityDigest?: string;
    missingCapabilities?: string[];
    validWhile?: Predicate;
    /** How many messages wait, besides the one that it is working on. */
    queued: number;
    /** How many messages its history holds. */
    messages: number;
    /** Set while mail waits for a person's next input, because of a wake-up loop. */
    paused?: boolean;
    /** What all its activations have used. */
    usage: Usage;
    createdAt: number;
    updatedAt: number;
    lastRunId?: string;
    lastError?: string;
    sessionFile: string;
    logDir: string;
  };

  type ActorLog = {
    actorId: string;
    actorName: string;
    stopped: boolean;
    sessionFile: string;
    logDir: string;
    /** The newest lines of its whole conversation. */
    session: LogLine[];
    sessionHasMore: boolean;
    sessionBefore?: number;
    run?: ActivationLog;
    /** The ids of the activations whose logs are kept, oldest first. */
    retainedRuns: string[];
  };

  /** An entry of an actor's history: what it was sent, or what came of that. */
  type ActorMessage = {
    id: string;
    actorId: string;
    actorName: string;
    direction: Direction;
    /** `direct`, `host:<event>` or `mesh:<topic>`. */
    source: string;
    createdAt: number;
    /** The id of the message that this one answers. */
    replyTo?: string;
    text?: string;
    data?: any;
    action?: ActorAction;
    runId?: string;
    usage?: Usage;
    /** Whether the actor read or wrote the workspace for this reply. */
    access?: Access;
    error?: string;
    /** Set if `validWhile` dropped the work, for `reason`. */
    stale?: boolean;
    reason?: string;
    /** Set if an earlier activation for the same message was cut off. */
    repeated?: boolean;
  };

  /** A live actor or, under `scope: "global"`, a template. */
  type ActorOrTemplate = ActorInfo | ActorTemplate;

  type ActorRemoved = { removed: boolean };

  type ActorStatus = "idle" | "queued" | "running" | "stopped";

  /** A definition in the user's library, which does nothing until it is imported. */
  type ActorTemplate = {
    id: string;
    /** At most 60 letters, digits, spaces and `_.-`. It serves as the actor's `id` too. */
    name: string;
    /** Its role, which goes in the system prompt. */
    instructions: string;
    /** `pi`, `claude` or `native`. It cannot be changed. */
    runner?: Runner;
    transport?: Transport;
    /** The project's default for this actor; the creator's model when unset. */
    model?: string;
    thinking?: Thinking;
    /** The events of its owner's session that activate it. */
    events?: HostEvent[];
    /** The mesh topics that activate it. */
    topics?: string[];
    delivery?: Delivery;
    /** Whether a delivery starts an idle Main. `steer` and `followUp` need it said; the others cannot. */
    triggerTurn?: boolean;
    responseMode?: ResponseMode;
    /** `false` keeps every host event. Otherwise a new one replaces a waiting one of the same name. */
    coalesce?: boolean;
    /** The tools that it may use; `agents.defaultTools` by default. */
    tools?: string[];
    /** For one activation. Only raises the `agents.timeoutMs` setting. */
    timeoutMs?: number;
    /** `false` starts it without `fabric_exec` and without the user's extensions. */
    extensions?: boolean;
    /** The actions that it needs. Its mail waits while one is missing, and its programs can call no others. */
    requires?: Required[];
    /** Asked before an activation and before its delivery. `false` or `{ valid: false, reason }` drops the work. */
    validWhile?: Predicate;
    /** `durable` lets it outlive this session. */
    residency?: Residency;
    createdAt: number;
    updatedAt?: number;
  };

  type AgentCounts = { total: number; completed: number; failed: number; reused: number };

  /** What an agent is asked to do, and how. */
  type AgentRequest = {
    /** All that the agent is told: it sees nothing of the caller's conversation. */
    task: string;
    name?: string;
    runner?: Runner;
    transport?: Transport;
    /** A key from `agents.models`, or a name from `models.aliases`. */
    model?: string;
    /** What to use instead while the model's provider is rate-limited. */
    fallbackModels?: string[];
    /** A Veda persona. */
    persona?: string;
    thinking?: Thinking;
    /** The tools that it may use; `agents.defaultTools` by default. */
    tools?: string[];
    /** Only raises the `agents.timeoutMs` setting. */
    timeoutMs?: number;
    /** `false` starts it without the user's extensions or customizations. */
    extensions?: boolean;
    /** Gives it `fabric_exec`, so that it can start agents of its own. */
    recursive?: boolean;
    cwd?: string;
    /** Runs it on a git branch and working tree of its own. */
    worktree?: boolean;
    /** A JSON Schema for the answer, which then arrives in `value`. */
    schema?: Record<string, any>;
    /** `durable` lets a spawned agent outlive this session. */
    residency?: Residency;
    /** Runs it on a `fabric worker`: `"any"`, or one with this label. */
    on?: string;
  };

  /** A run as it stands, or as it ended. */
  type AgentResult = RunHandle & {
    task: string;
    /** The last assistant message, whole. */
    text: string;
    /** The answer, valid under the request's `schema`. */
    value?: any;
    error?: string;
    turns: number;
    toolCalls: number;
    /** The most that it did to files, going by its tools. Absent if it used none. */
    access?: Access;
    usage: Usage;
    startedAt: number;
    /** When it stopped waiting to start. */
    runningAt?: number;
    updatedAt: number;
    finishedAt?: number;
    currentTool?: string;
    /** Why a live run is not working. */
    waiting?: Waiting;
    runnerSessionId?: string;
    budget?: BudgetSummary;
    /** The agents of a detached program. */
    agents?: AgentCounts;
    changes?: Changes;
    /** Files with local edits that the worktree did not get. */
    notCarried?: string[];
    /** For an actor's activation: the refs that it `requires`, and the digest of their declarations then. */
    capabilityRequirements?: string[];
    capabilityDigest?: string;
  };

  /** A choice of model and effort, either of which may be left to the next layer. */
  type BindingLayer = { scope: BindingScope; sessionId?: string; model?: string; thinking?: Thinking };

  type BindingScope = "session" | "project";

  /** The dollar budget of a tree of agents. */
  type BudgetSummary = { limit: number; spent: number; remaining: number; tokens: number };

  type Capability = "steer" | "followUp" | "stop" | "ask" | "actor-bindings" | "attach" | "fabric";

  /** What a run changed in its worktree. */
  type Changes = { base: string; commit: string; files: string[] };

  type Cleaned = {
    cleaned: boolean;
    /** The git ref that holds the unmerged work. */
    saved?: string;
  };

  type CompactFork = boolean | Keep;

  type CompactionCancelled = { cancelled: boolean };

  type CompactionEnd = "completed" | "skipped" | "failed";

  type CompactionEngine = "fabric" | "pi";

  /** Has Main's history compacted when it next settles, in place of any request that is waiting. Under Pi only. */
  type CompactionRequest = {
    /** For `compact.status` to show. */
    reason?: string;
    /** For whoever writes or reads the summary; at most 8192 characters. */
    instructions?: string;
    /** At most 16 facts for the summary to carry, of at most 2048 characters each. */
    preserve?: string[];
  };

  type CompactionRequested = { requested: boolean };

  type Compactions = { pending?: CompactionRequest; last?: LastCompaction };

  /** Names the program in progress displays. */
  type Configure = { name?: string; description?: string };

  type CouncilResult = AgentResult | AgentResult[];

  type Deferred = {
    scheduled: boolean;
    /** Always `deferred`. */
    status: string;
    /** Always `fabric_exec_end`. */
    boundary: string;
  };

  type Deleted = { deleted: boolean; version?: number };

  /** When a message reaches a model: before its next call, after its answer, or with a person's next prompt. */
  type DeliverAs = "steer" | "followUp" | "nextTurn";

  /** Where an actor's replies go: only into its history, or to Main as well. */
  type Delivery = "mailbox" | "steer" | "followUp" | "nextTurn";

  type Described = AgentResult | ActorInfo | Participant;

  type Direction = "in" | "out";

  /** What `pi.bash`, `pi.write` and `pi.edit` give. The text is in `output`. */
  type Envelope = { ok: boolean; output: string; details: any; exitCode?: number; error?: string };

  /** An event of a session. All but `tool_error` have the names of Pi's extension events. */
  type HostEvent = "resources_discover" | "session_start" | "session_info_changed" | "session_before_switch" | "session_before_fork" | "session_before_compact" | "session_compact" | "session_shutdown" | "session_before_tree" | "session_tree" | "input" | "before_agent_start" | "agent_start" | "agent_end" | "agent_settled" | "turn_start" | "turn_end" | "message_start" | "message_update" | "message_end" | "context" | "before_provider_headers" | "before_provider_request" | "after_provider_response" | "tool_execution_start" | "tool_call" | "tool_execution_update" | "tool_result" | "tool_execution_end" | "tool_error" | "model_select" | "thinking_level_select" | "user_bash";

  /** Who signed an event, a write or a message. */
  type Identity = { id: string; name: string; kind: IdentityKind; sessionId?: string };

  type IdentityKind = "main" | "agent" | "actor";

  /** Shows a piece of work that is not an agent. A later call with the same `id` updates it. */
  type Item = {
    id: string;
    label: string;
    status?: ItemStatus;
    /** A phase's id or name; the current phase by default. */
    phase?: string;
    detail?: string;
    kind?: string;
    /** What it is doing now. */
    current?: string;
    total?: number;
    completed?: number;
    data?: any;
  };

  type ItemStatus = "pending" | "running" | "completed" | "failed" | "blocked" | "stopped";

  /** What a summary carries word for word. */
  type Keep = {
    /** For whoever goes on from the summary; at most 8192 characters. */
    instructions?: string;
    /** At most 16 facts, of at most 2048 characters each. */
    preserve?: string[];
  };

  type LastCompaction = {
    at: number;
    status: CompactionEnd;
    engine: CompactionEngine;
    reason?: string;
    /** Why it was skipped or failed. */
    error?: string;
    tokensBefore?: number;
    /** An estimate. */
    tokensAfter?: number;
  };

  type Level = "info" | "success" | "warning" | "error";

  type Lifecycle = "pi.input" | "pi.agent_start" | "pi.agent_end" | "pi.turn_end" | "pi.agent_settled" | "pi.tool_error" | "pi.session_compact" | "run.completed" | "run.failed" | "run.stopped" | "run.timed_out" | "tokens.usage" | "component.state";

  type LogLine = {
    /** Where the line starts in the file, in bytes. */
    offset: number;
    raw: string;
    parsed?: any;
  };

  type LogPart = "session" | "run" | "all";

  type LogView = RunLog | ActorLog;

  type McpResult = { text: string; content: any[]; structuredContent: any };

  type Memory = {
    /** The id of a Pi session, or of a run. */
    session: string;
    /** The id of a session's entry, or the offset of a log's line. */
    entryId: string;
    role: string;
    /** The part around the match, if the message is long. */
    text: string;
  };

  type Merged = { merged: boolean; conflicts: string[] };

  type MeshEntry = { key: string; value: any; version: number; updatedAt: number; updatedBy: Identity };

  type MeshEvent = {
    id: string;
    /** Rises across all topics. */
    sequence: number;
    topic: string;
    kind: string;
    from: Identity;
    to?: string;
    text?: string;
    data?: any;
    createdAt: number;
  };

  type Model = {
    provider: string;
    id: string;
    name: string;
    /** What a request's `model` takes. */
    key: string;
    description?: string;
    /** The id that an alias stands for. */
    resolvedModel?: string;
    supportedEffortLevels?: string[];
    /** Whether its price is known, which a dollar budget needs. */
    priced?: boolean;
  };

  type Outline = {
    providers: ProviderOutline[];
    totalActions: number;
    /** Whether `limit` left nothing out. */
    complete: boolean;
  };

  /** An entry in the project's directory. It never holds a prompt, a result or an error. */
  type Participant = {
    id: string;
    kind: ParticipantKind;
    name: string;
    /** A run's or an actor's status; `idle` or `running` for a root. */
    status: string;
    rootId: string;
    parentId?: string;
    /** The program that started an agent, and the index of that program's phase at the time. */
    programId?: string;
    phase?: number;
    ownerHostId: string;
    /** The participant whose host owns it. */
    ownerIdentityId: string;
    residency?: Residency;
    /** An agent's `on`, and the worker that has taken it. */
    on?: string;
    worker?: string;
    /** An agent's runner, or the program that a root is a session of. */
    runner: string;
    /** An agent's transport; `host` for a root. */
    transport: string;
    capabilities: Capability[];
    cwd?: string;
    /** The branch of an agent's worktree. */
    branch?: string;
    sessionId?: string;
    model?: string;
    thinking?: Thinking;
    startedAt: number;
    /** When an agent stopped waiting to start. */
    runningAt?: number;
    updatedAt: number;
    finishedAt?: number;
    /** Whether `agents.cleanup` has been called on it. */
    cleaned?: boolean;
    pendingMessages?: boolean;
    currentTool?: string;
    waiting?: Waiting;
    turns?: number;
    toolCalls?: number;
    usage?: Usage;
    actorQueued?: number;
    actorMessages?: number;
    /** Whether the caller's session owns it. */
    local: boolean;
    /** Whether its host has died. */
    stale: boolean;
  };

  type ParticipantKind = "root" | "agent" | "actor";

  type PhaseMark = { name: string; index: number; id?: string };

  /** The source of a pure, synchronous function. A program passes the function itself. */
  type Predicate = (facts: { activation: any; current: any }) => boolean | { valid: boolean; reason?: string };

  type ProviderInfo = { name: string; description: string };

  type ProviderOutline = { name: string; description: string; actions: ActionOutline[] };

  type QueueMode = "all" | "one-at-a-time";

  type RecallScope = "session" | "project";

  type Recalled = {
    /** Best first. */
    items: Memory[];
  };

  /** Proof that a message or command was taken. */
  type Receipt = {
    queued: boolean;
    messageId: string;
    routed: Route;
    /** Set once another process has confirmed it. */
    acknowledged?: boolean;
  };

  type Registered = {
    /** The server's name. */
    registered: string;
  };

  /** `project` means a live actor, and `global` a template in the user's library. */
  type Registry = "project" | "global";

  type Reloaded = { servers: string[] };

  type Replacement = { oldText: string; newText: string; all?: boolean };

  type Required = string | Requirement;

  type Requirement = { ref: string; optional?: boolean };

  type Residency = "session" | "durable";

  /** `directive` has the actor answer `{ action, message?, data? }`, so that it can stay silent or stop itself. */
  type ResponseMode = "text" | "directive";

  /** What an approval policy is set for. */
  type Risk = "read" | "write" | "execute" | "network" | "agent";

  /** A root, seen as Main or as a peer. */
  type RootView = {
    id: string;
    name: string;
    /** `main` or `peer`. */
    kind: string;
    /** `idle` or `running`; `remote` for Main seen from a child. */
    status: string;
    runner: string;
    transport: string;
    cwd?: string;
    sessionId?: string;
    model?: string;
    thinking?: Thinking;
    startedAt?: number;
    updatedAt: number;
    pendingMessages: boolean;
    local: boolean;
  };

  type Route = "main" | "local" | "mesh";

  type RunHandle = {
    id: string;
    name: string;
    status: RunStatus;
    runner: Runner;
    transport: Transport;
    cwd: string;
    model?: string;
    thinking?: Thinking;
    residency?: Residency;
    /** The shell command that shows its terminal. */
    attachCommand?: string;
    branch?: string;
    /** The root of its worktree. */
    worktree?: string;
    /** The request's `on`, and the worker that has taken it, as `machine:process`. */
    on?: string;
    worker?: string;
  };

  /** Lines of a log, oldest first. */
  type RunLog = {
    id: string;
    runDirectory: string;
    logFile: string;
    status: AgentResult;
    events: LogLine[];
    hasMore: boolean;
    /** The cursor of the next older page. */
    before?: number;
  };

  type RunStatus = "queued" | "running" | "completed" | "failed" | "stopped" | "timed_out";

  type Runner = "pi" | "claude" | "veda" | "native";

  /** Whose participants: the caller's own, all under the caller's root, or the whole project's. */
  type Scope = "local" | "lineage" | "project";

  type ServerInfo = { name: string; description?: string; transport: ServerTransport };

  type ServerTransport = "stdio" | "http";

  /** This session's participant as it ended, or another session's acknowledgement. */
  type Stopped = Described | Receipt;

  type Subscription = {
    id: string;
    from: string;
    to: string;
    events: Lifecycle[];
    delivery: DeliverAs;
    triggerTurn: boolean;
    once: boolean;
    /** The mesh sequence of its last event, or of its start. */
    afterSequence: number;
    createdAt: number;
    updatedAt: number;
    createdBy: Identity;
    lastDeliveredAt?: number;
    lastEventId?: string;
  };

  type Switched = {
    switched: boolean;
    model: string;
    previous?: string;
    alias?: string;
    /** `already-active`, if it did not switch. */
    reason?: string;
  };

  /** Reasoning effort. A level that a model lacks becomes the next that it has. */
  type Thinking = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

  /** Where a person can watch an agent. `auto` takes the first that works, from the last to the first. */
  type Transport = "auto" | "process" | "screen" | "tmux" | "localterm" | "herdr";

  type Unsubscribed = { removed: boolean };

  /** Tokens, and their cost in dollars. `input` leaves out cached tokens. */
  type Usage = { input: number; output: number; cacheRead: number; cacheWrite: number; cost: number };

  type Waiting = "place" | "worker" | "rate_limit" | "retry";
}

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

// The web globals that programs have. Compile with `"lib": ["es2024"]`: the DOM's and Node's others are absent.
declare const console: Record<
  "log" | "info" | "warn" | "error" | "debug" | "trace" | "table" | "dir" | "assert" | "count" | "time" | "timeEnd" | "group" | "groupEnd",
  (...values: unknown[]) => void
>;
declare const performance: { now(): number };
declare function setTimeout<A extends unknown[]>(callback: (...args: A) => void, ms?: number, ...args: A): number;
declare function setTimeout(callback: (value: void) => void, ms?: number): number;
declare function setInterval<A extends unknown[]>(callback: (...args: A) => void, ms?: number, ...args: A): number;
declare function clearTimeout(timer: number | undefined): void;
declare function clearInterval(timer: number | undefined): void;
declare function queueMicrotask(callback: () => void): void;
declare function structuredClone<T>(value: T): T;
declare function atob(base64: string): string;
declare function btoa(bytes: string): string;

declare class TextEncoder {
  encode(text?: string): Uint8Array;
}

declare class TextDecoder {
  constructor(encoding?: string);
  decode(bytes?: ArrayBuffer | ArrayBufferView): string;
}

declare class URL {
  constructor(url: string | URL, base?: string | URL);
  static canParse(url: string | URL, base?: string | URL): boolean;
  href: string;
  protocol: string;
  username: string;
  password: string;
  host: string;
  hostname: string;
  port: string;
  pathname: string;
  search: string;
  hash: string;
  readonly origin: string;
  readonly searchParams: URLSearchParams;
  toJSON(): string;
}

declare class URLSearchParams {
  constructor(init?: string | Record<string, string> | Iterable<readonly [string, string]>);
  readonly size: number;
  get(name: string): string | null;
  getAll(name: string): string[];
  has(name: string): boolean;
  set(name: string, value: string): void;
  append(name: string, value: string): void;
  delete(name: string): void;
  sort(): void;
  forEach(visit: (value: string, name: string) => void): void;
  keys(): IterableIterator<string>;
  values(): IterableIterator<string>;
  entries(): IterableIterator<[string, string]>;
  [Symbol.iterator](): IterableIterator<[string, string]>;
}
