//! The file and shell tools, and the MCP client.
